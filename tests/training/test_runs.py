import json
import shutil
from dataclasses import replace

import jax
import pytest
from filelock import FileLock

import jrcnn
from jrcnn.data.batches import BatchLoader
from jrcnn.training.plan import make_plan
from tests.helpers import DEMO, assert_trees_close, run_cli, write_voc

OBJECTS = [("cat", (5, 5, 30, 30), 0), ("dog", (31, 9, 55, 35), 0)]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    photos = {name: OBJECTS[: i % 3] for i, name in enumerate("abcdefghijk")}
    data = write_voc(
        tmp_path_factory.mktemp("data"), photos, {"trainval": "abcdef", "test": "ghijk"}
    )
    return jrcnn.Config(
        jrcnn.DataConfig(source=str(data), short_side=40),
        replace(DEMO.model, score_threshold=0),
        replace(DEMO.train, steps=7, batch_size=4, log_every=2, eval_every=4, checkpoint_every=2),
    )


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


def rows(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def with_train(config, **changes):
    return replace(config, train=replace(config.train, **changes))


def test_what_a_run_leaves(finished):
    workdir, compiled = finished
    assert [row["step"] for row in rows(workdir) if "loss" in row] == [2, 4, 6, 7]
    assert [row["step"] for row in rows(workdir) if "map" in row and row["val_loss"] > 0] == [4, 7]
    assert [path.name for path in (workdir / "checkpoints").iterdir()] == ["7"]
    assert len(list((workdir / "examples").iterdir())) == 5
    assert jrcnn.load(workdir).classes == ("cat", "dog")
    assert sum("step" in name for name in compiled) == 2  # training and validation, once each


def test_eval_defaults_to_the_runs_validation_and_agrees_with_it(finished, capsys):
    result = json.loads(run_cli(capsys, "eval", finished[0], "--json")[1])
    assert result["images"] == 5
    assert 0 < result["map"] == pytest.approx(rows(finished[0])[-1]["map"])


def test_an_interrupted_run_resumes_to_the_same_weights(config, finished, tmp_path, monkeypatch):
    def interrupt(log, step, learning_rate):
        write_training(log, step, learning_rate)
        if step == 4:
            raise KeyboardInterrupt

    write_training = jrcnn.training.logs.RunLog.write_training
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("jrcnn.training.logs.RunLog.write_training", interrupt)
        jrcnn.train(config, tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["2"]

    loaded, load = [], BatchLoader.load
    monkeypatch.setattr(BatchLoader, "load", lambda *a: loaded.append(len(a) == 3) or load(*a))
    resumed = jrcnn.train(config, tmp_path)
    assert sum(loaded) == 5  # training batches
    assert_trees_close(resumed.params, jrcnn.load(finished[0]).params, 0)
    ours, theirs = ([r | {"seconds": 0} for r in rows(w)] for w in (tmp_path, finished[0]))
    assert ours == theirs
    assert sorted(seconds := [row["seconds"] for row in rows(tmp_path)]) == seconds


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
    with pytest.raises(jrcnn.InputError, match="diverged"):
        jrcnn.train(with_train(config, learning_rate=1e30, max_learning_rate=1e30), tmp_path)
    assert not (tmp_path / "model.safetensors").exists()
    assert not any((tmp_path / "checkpoints").iterdir())


def test_what_is_missing_is_reported_before_training(config, tmp_path, capsys):
    data = shutil.copytree(config.data.source, tmp_path / "data")
    (data / "JPEGImages/k.jpg").unlink()
    flags = "train", "--config=bccd", f"--workdir={tmp_path / 'run'}"
    for more, message in [
        ([], "--data"),
        ([f"--data={data}"], "data.val_split: 1 of 5 photos are missing"),
        ([f"--data={data}", "--config.data.val_split=val"], "no split 'val'"),
        ([f"--data={data}", "--config.train.batch_size=3"], "multiple of the"),
    ]:
        status, _, error = run_cli(capsys, *flags, *more)
        assert (status, error.count("\n")) == (1, 1)
        assert message in error
    assert not (tmp_path / "run").exists()


def test_limits_are_sized_from_the_data(tmp_path):
    data = write_voc(tmp_path, {"crowded": OBJECTS * 90}, {"trainval": ["crowded"]})
    plan = make_plan(jrcnn.Config(jrcnn.DataConfig(str(data), val_split="none")), num_devices=8)
    assert plan.train_data.load([0]).truth.valid.sum() == 180
    assert plan.model.config.max_detections == 360
    assert (plan.batch_size, plan.steps) == (8, 8750)
