"""Runs in processes of their own: killed, out of room, and spread over hosts."""

import os
import random
import resource
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from jrcnn.inference.model_file import read_model
from tests.helpers import assert_trees_close
from tests.training.runs import rows, with_train

pytestmark = pytest.mark.slow
STEPS = 60


@pytest.fixture(scope="module")
def start(config, tmp_path_factory):
    """Starts `jrcnn train` on one device."""
    file = tmp_path_factory.mktemp("config") / "config.py"
    loss = replace(config.train.loss, dropout=0.5)
    config = with_train(config, steps=STEPS, optimizer="sgd", eval_every=25, log_every=1, loss=loss)
    file.write_text(f"from jrcnn import *\nconfig = {config!r}")
    started = []

    def start(workdir, *flags, devices=1):
        command = sys.executable, "-m", "jrcnn", "train", f"--config={file}", f"--workdir={workdir}"
        env = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        env["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        started.append(
            subprocess.Popen([*command, *flags], env=env, stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(process, status=0):
    error = process.communicate(timeout=300)[1]
    assert process.returncode == status, error
    return error


def wait_for(process, condition):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.002)


def saved(workdir):
    names = os.listdir(folder) if (folder := workdir / "checkpoints").exists() else []  # noqa: PTH208
    return max((int(name) for name in names if name.isdecimal()), default=0)


def has_rows(workdir):
    return (workdir / "metrics.jsonl").exists() and (workdir / "metrics.jsonl").stat().st_size


@pytest.fixture(scope="module")
def uninterrupted(start, tmp_path_factory):
    finish(start(workdir := tmp_path_factory.mktemp("whole"), "--config.train.checkpoint_every=99"))
    return workdir


def assert_same_files(a, b):
    for name in ("model.safetensors", "best.safetensors"):
        assert (a / name).read_bytes() == (b / name).read_bytes()
    assert [row | {"seconds": 0} for row in rows(a)] == [row | {"seconds": 0} for row in rows(b)]


def test_kill_9_at_any_moment_changes_no_bit(start, uninterrupted, tmp_path):
    rng, during_saves = random.Random(0), 0
    for attempt in range(7):
        before, process = saved(tmp_path), start(tmp_path)
        if attempt:
            wait_for(process, lambda before=before: saved(tmp_path) > before)
        else:
            wait_for(process, (tmp_path / "run.json").exists)
        time.sleep(rng.uniform(0, 0.3) * (attempt > 1))  # at once, the older one is being deleted
        if attempt % 2 == 0 and attempt:
            wait_for(process, lambda: any(tmp_path.glob("checkpoints/*tmp*")))
        process.kill()
        finish(process, -signal.SIGKILL)
        during_saves += any(tmp_path.glob("checkpoints/*tmp*"))
    assert during_saves >= 2
    finish(start(tmp_path))
    assert_same_files(tmp_path, uninterrupted)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == [str(STEPS)]


def test_sigterm_saves_first_and_a_full_disk_keeps_that(start, uninterrupted, tmp_path):
    process = start(tmp_path, "--config.train.checkpoint_every=99")
    wait_for(process, lambda: has_rows(tmp_path))
    process.terminate()
    assert "the same command resumes" in finish(process, 143)
    assert 0 < (step := saved(tmp_path)) == rows(tmp_path)[-1]["step"] < STEPS

    process = start(tmp_path)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    error = finish(process, 1)
    assert "no room to write" in error.splitlines()[-1] and "Traceback" not in error
    assert saved(tmp_path) == step

    finish(start(tmp_path))
    assert_same_files(tmp_path, uninterrupted)


def on_two_hosts(start, workdirs, *flags, second=()):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        flags = *flags, "--hosts=2", f"--coordinator=127.0.0.1:{probe.getsockname()[1]}"
    own = [["--host=0"], ["--host=1", *second]]
    return [start(workdir, *flags, *own[i], devices=2) for i, workdir in enumerate(workdirs)]


def test_two_hosts_match_one_process(start, tmp_path):
    short = "--config.train.steps=6", "--config.train.eval_every=4"
    finish(start(tmp_path / "one", *short))
    for process in on_two_hosts(start, [tmp_path / "two", tmp_path / "unused"], *short):
        finish(process)
    one, two = (read_model(tmp_path / name).params for name in ("one", "two"))
    assert_trees_close(two, one, 1e-3)
    for a, b in zip(rows(tmp_path / "one"), rows(tmp_path / "two"), strict=True):
        assert_trees_close(a | {"seconds": 0}, b | {"seconds": 0}, 1e-3)
    assert not (tmp_path / "unused").exists()


def test_hosts_stop_together_and_any_number_resumes(start, tmp_path):
    flags = "--config.train.checkpoint_every=999", "--config.train.steps=300"
    first, second = on_two_hosts(start, [tmp_path] * 2, *flags)
    wait_for(first, lambda: has_rows(tmp_path))
    second.terminate()
    finish(first, 130)
    finish(second, 143)
    assert 0 < (step := saved(tmp_path)) < 300
    for process in on_two_hosts(start, [tmp_path] * 2, *flags, second=["--config.train.seed=1"]):
        assert "train.seed was 0, now 1" in finish(process, 1)
    assert f"resuming after step {step}" in finish(start(tmp_path, *flags))
