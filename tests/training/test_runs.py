import json
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from filelock import FileLock
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import jrcnn
from jrcnn.data.batches import BatchLoader
from jrcnn.evaluation.scores import Results, Scores
from jrcnn.inference.model_file import read_model
from jrcnn.training import loop
from jrcnn.training.checkpoints import Checkpoints
from jrcnn.training.logs import RunLog
from jrcnn.training.outputs import open_outputs
from jrcnn.training.plan import make_plan
from jrcnn.training.validation import Validation
from tests.helpers import assert_trees_close, run_cli, tiny_params
from tests.training.runs import rows, with_train


@pytest.fixture(scope="module")
def finished(config, tmp_path_factory):
    """A work directory, and the names of the programs that its run compiled."""
    workdir, compiled = tmp_path_factory.mktemp("run"), []

    def listen(event, duration, fun_name=None, **_):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            compiled.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    jrcnn.train(config, workdir)
    jax.monitoring.unregister_event_duration_listener(listen)
    return workdir, compiled


def test_what_a_run_leaves(finished):
    workdir, compiled = finished
    assert [row["step"] for row in rows(workdir) if "loss" in row] == [2, 4, 6, 7]
    assert [row["step"] for row in rows(workdir) if "map" in row and row["val_loss"] > 0] == [4, 7]
    assert [path.name for path in (workdir / "checkpoints").iterdir()] == ["7"]
    assert len(list((workdir / "examples").iterdir())) == 5
    assert (workdir / "best.safetensors").exists()
    assert f"<b>{rows(workdir)[-1]['map']:.3f}</b>mAP" in (workdir / "report.html").read_text(
        "utf-8"
    )
    assert jrcnn.load(workdir).classes == ("cat", "dog")
    assert sum("step" in name for name in compiled) == 2  # training and validation, once each


def test_eval_defaults_to_the_runs_validation_and_agrees_with_it(finished, capsys):
    result = json.loads(run_cli(capsys, "eval", finished[0], "--json")[1])
    assert result["images"] == 5
    assert "Proposal recall" in (finished[0] / "eval.html").read_text("utf-8")
    assert 0 < result["map"] == pytest.approx(rows(finished[0])[-1]["map"])


def test_ctrl_c_saves_and_the_run_resumes_to_the_same_weights(
    config, finished, tmp_path, monkeypatch
):
    def interrupt(log, step, learning_rate):
        write_training(log, step, learning_rate)
        signal.raise_signal(signal.SIGINT)

    write_training = RunLog.write_training
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunLog, "write_training", interrupt)
        jrcnn.train(with_train(config, checkpoint_every=100), tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["3"]

    loaded, load = [], BatchLoader.load
    monkeypatch.setattr(BatchLoader, "load", lambda *a: loaded.append(len(a) > 2) or load(*a))
    resumed = jrcnn.train(config, tmp_path)
    assert sum(loaded) == 4  # training batches
    assert_trees_close(resumed.params, jrcnn.load(finished[0]).params, 0)
    ours, theirs = ([r | {"seconds": 0} for r in rows(w)] for w in (tmp_path, finished[0]))
    assert ours[:1] + ours[2:] == theirs[:1] + theirs[2:]  # step 4's mean is without step 3
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for tag, key in (("train/loss", "loss"), ("val/map", "map"), ("val/loss", "val_loss")):
        expected = [(row["step"], np.float32(row[key])) for row in rows(tmp_path) if key in row]
        assert [(event.step, event.value) for event in events.Scalars(tag)] == expected
    assert sorted(seconds := [row["seconds"] for row in rows(tmp_path)]) == seconds


def test_a_run_resumes_with_other_scoring_settings(config, finished, tmp_path):
    workdir = shutil.copytree(finished[0], tmp_path / "copy")
    scoring = {"score_with_objectness": True, "score_threshold": 0.01, "vote_iou": 0.5}
    data = replace(config.data, val_split="none")
    jrcnn.train(replace(config, data=data, model=replace(config.model, **scoring)), workdir)
    before, after = (read_model(path / "model.safetensors") for path in (finished[0], workdir))
    assert after.config == replace(before.config, **scoring) != before.config
    assert_trees_close(after.params, before.params, 0)


def test_other_work_is_never_overwritten(config, finished, tmp_path):
    workdir = shutil.copytree(finished[0], tmp_path / "copy")
    before = (workdir / "model.safetensors").read_bytes()
    with pytest.raises(jrcnn.InputError, match=r"train\.seed was 0, now 1"):
        jrcnn.train(with_train(config, seed=1), workdir)
    with pytest.raises(jrcnn.InputError, match="photos was 6"):
        jrcnn.train(replace(config, data=replace(config.data, train_split="all")), workdir)
    with FileLock(workdir / ".lock"), pytest.raises(jrcnn.InputError, match="going on"):
        jrcnn.train(config, workdir)
    (workdir / "run.json").unlink()
    with pytest.raises(jrcnn.InputError, match="already holds checkpoints"):
        jrcnn.train(config, workdir)
    assert (workdir / "model.safetensors").read_bytes() == before


@pytest.mark.slow
def test_a_diverging_run_stops_and_saves_no_model(config, tmp_path):
    with pytest.raises(jrcnn.InputError, match=r"diverged.*lower train\.learning_rate"):
        jrcnn.train(with_train(config, learning_rate=1e30, max_learning_rate=1e30), tmp_path)
    assert not (tmp_path / "model.safetensors").exists()
    assert not any((tmp_path / "checkpoints").iterdir())


@pytest.mark.slow
def test_one_bad_step_is_skipped_and_its_photos_named(config, tmp_path, monkeypatch, capsys):
    def load(run, step):
        batch = real_load(run, step)
        return batch._replace(images=batch.images * np.float32(np.nan if step == 2 else 1))

    real_load = loop._Run._load
    monkeypatch.setattr(loop._Run, "_load", load)
    detector = jrcnn.train(replace(config, data=replace(config.data, val_split="none")), tmp_path)
    [row] = [row for row in rows(tmp_path) if "skipped" in row]
    assert row["step"] == 3 and len(row["skipped"]) == 4
    assert row["skipped"][0].endswith(".jpg") and row["skipped"][0] in capsys.readouterr().err
    assert np.isfinite([row["loss"] for row in rows(tmp_path) if "loss" in row]).all()
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(detector.params))


@pytest.mark.slow
def test_a_disk_that_fills_while_saving_keeps_the_last_checkpoint(tmp_path):
    script = """
import resource, sys, numpy, pathlib
from jrcnn.training import checkpoints
saved = checkpoints.Checkpoints(pathlib.Path(sys.argv[1]), every=1)
saved.save(1, state := {"weights": numpy.random.rand(2**18)})
saved.wait()
checkpoints._require_room = lambda *_: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))
try:
    saved.save(2, state)
    saved.close()
except OSError as error:
    print(error.strerror)
"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert run.stdout == "File too large\n"
    with closing(Checkpoints(tmp_path, every=1)) as checkpoints:
        assert checkpoints.restore({"weights": np.zeros(2**18)})["weights"].all()
        assert checkpoints.latest_step() == 1


@pytest.mark.parametrize("text", ['{"mine": 1}', '{"format_version": 99}'])
def test_a_run_file_that_is_not_ours_stays(config, tmp_path, text):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(jrcnn.InputError, match=r"run\.json"):
        jrcnn.train(config, tmp_path)
    assert (tmp_path / "run.json").read_text() == text


def test_the_best_model_is_kept_beside_the_last(config, tmp_path):
    nothing = [jrcnn.Prediction(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int), ())] * 5
    plan = make_plan(config, num_devices=4)
    params = tiny_params(plan.model)
    with open_outputs(tmp_path, plan) as outputs:
        for step, score in enumerate([0.2, 0.6, 0.4], 1):
            result = Validation(1.0, Results(Scores({"cat": score}), plan.classes, nothing))
            outputs.write_validation(step, result, jax.tree.map(partial(np.add, step), params))
    best = read_model(tmp_path / "best.safetensors").params
    assert_trees_close(best, jax.tree.map(partial(np.add, 2), params), 0)


def test_what_is_wrong_is_reported_before_training(config, tmp_path, capsys):
    data = shutil.copytree(config.data.source, tmp_path / "data")
    for name in "ijk":
        (data / f"JPEGImages/{name}.jpg").unlink()
    (tmp_path / "cut.safetensors").write_bytes(b"\xff" + bytes(20))
    flags = "train", "--config=bccd", f"--workdir={tmp_path / 'run'}"
    alone = f"--data={data}", "--config.data.val_split=none"
    for more, expected, message in [
        ([], 1, "--data"),
        ([f"--data={data}"], 1, "data.val_split: 3 of 5 photos cannot be used"),
        ([f"--data={data}", "--config.data.val_split=val"], 1, "no split 'val'"),
        ([*alone, "--config.train.batch_size=3"], 1, "multiple of the 4 devices"),
        (
            [*alone, "--config.train.batch_size=4", "--config.train.accumulate=2"],
            1,
            "accumulate (2)",
        ),
        ([*alone, f"--init={tmp_path}/cut.safetensors"], 1, "cut short"),
        ([*alone, "--config.train.stps=3"], 2, "perhaps --config.train.steps"),
        ([*alone, "--config.train.steps=many"], 2, "--config.train.steps"),
        ([*alone, "--hosts=2"], 2, "--coordinator"),
    ]:
        status, _, error = run_cli(capsys, *flags, *more)
        assert (status, error.count("\n")) == (expected, 1)
        assert message in error
    assert not (tmp_path / "run").exists()
