import re
from pathlib import Path

import pytest

import jrcnn
from tests.helpers import run_cli


@pytest.fixture
def parsed(monkeypatch, capsys):
    def parse(*flags):
        calls = []
        monkeypatch.setitem(vars(jrcnn), "train", lambda *args: calls.append(args))
        assert run_cli(capsys, "train", *flags)[0] == 0
        return calls[0]

    return parse


@pytest.mark.parametrize(
    "name", [path.stem for path in Path(__file__).parents[1].glob("configs/*.py")]
)
def test_bundled_configs_pass_through_the_command_line_unchanged(parsed, name):
    config, workdir = parsed(f"--config={name}")
    assert config == jrcnn.load_config(name)
    assert workdir.parts == ("runs", name)


def test_flags_override_a_config_file(parsed, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import jrcnn\nconfig = jrcnn.Config(train=jrcnn.TrainConfig(seed=3, steps=9))"
    )
    config, _ = parsed(
        f"--config={tmp_path / 'mine.py'}",
        "--data=photos",
        "--config.train.steps=100",
        "--config.data.val_split=none",
        "--config.data.flip=False",
        "--config.model.anchor_sizes=32,64",
        "--config.train.loss.head.samples=64",
    )
    assert (config.train.seed, config.train.steps, config.train.loss.head.samples) == (3, 100, 64)
    assert config.data == jrcnn.DataConfig("photos", val_split="none", flip=False)
    assert config.model.anchor_sizes == (32, 64)


@pytest.mark.parametrize(
    ("make", "field"),
    [
        (lambda: jrcnn.TrainConfig(steps=0), "train.steps"),
        (lambda: jrcnn.TrainConfig(batch_size=1.5), "train.batch_size"),
        (lambda: jrcnn.TrainConfig(learning_rate=float("nan")), "train.learning_rate"),
        (lambda: jrcnn.TrainConfig(precision="half"), "train.precision"),
        (lambda: jrcnn.TrainConfig(frozen=("trunk",)), "train.frozen"),
        (lambda: jrcnn.ModelConfig(vote_iou=1), "model.vote_iou"),
        (lambda: jrcnn.ModelConfig(backbone="resnet"), "model.backbone"),
        (lambda: jrcnn.ModelConfig(anchor_sizes=()), "model.anchor_sizes"),
        (lambda: jrcnn.DataConfig(short_side=600, long_side=500), "data.long_side"),
        (lambda: jrcnn.LossConfig(head=jrcnn.StageConfig(8, 9, 0.5, 0.5, 1)), "head.max_positive"),
    ],
)
def test_validation_names_the_field(make, field):
    with pytest.raises(jrcnn.InputError, match=re.escape(field)):
        make()


def test_a_wrong_config_or_flag_is_named(tmp_path, capsys):
    (tmp_path / "typo.py").write_text("import jrcnn\nconfig = jrcnn.Config(trian=1)")
    (tmp_path / "empty.py").write_text("")
    for flag, message in [
        ("--config=nope", "default, demo, light, "),
        (f"--config={tmp_path}/typo.py", "trian"),
        (f"--config={tmp_path}/empty.py", "must set `config"),
        ("--config.train.stps=3", "stps"),
        ("--config.train.steps=0", "train.steps"),
    ]:
        status, _, error = run_cli(capsys, "train", flag)
        assert status != 0 and message in error
