import shutil
from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jrcnn
from jrcnn.data.resizing import Resize
from jrcnn.inference.model_file import TrainedModel, write_model
from jrcnn.training.fine_tuning import params_from
from jrcnn.training.plan import make_plan
from jrcnn.training.workdir import differences
from tests.helpers import assert_trees_close, tiny_model, tiny_params, write_voc
from tests.training.runs import OBJECTS, rows, with_train


def open_config(config, **train):
    """Leaves to the data all that it can."""
    return jrcnn.Config(config.data, train=jrcnn.TrainConfig(**train))


def test_limits_are_sized_from_the_data(tmp_path):
    data = write_voc(tmp_path, {"crowded": OBJECTS * 1000}, {})
    plan = make_plan(jrcnn.Config(jrcnn.DataConfig(str(data))), num_devices=8)
    assert plan.train_data.load([0]).truth.valid.sum() == 2000
    assert plan.model.config.max_detections == 4000
    assert (plan.batch_size, plan.steps, plan.val_data) == (8, 7, None)


def test_what_is_open_is_fitted_and_said_and_what_is_set_stays(config):
    plan = make_plan(open_config(config), num_devices=1)
    assert plan.model.anchor_sizes == (18, 26, 37)  # the objects are 26 pixels
    said = "\n".join(plan.describe())
    assert "model.anchor_sizes=(18,26,37), model.min_proposal_size=12" in said
    assert "train.images=300" in said
    too_large = replace(config, model=replace(config.model, anchor_sizes=(300,)))
    plan = make_plan(too_large, num_devices=4)
    assert plan.chosen == {} and "match only 0% of the boxes" in plan.notes[-1]


@pytest.mark.parametrize(("before", "now", "used"), [(4, 1, 1), (1, 4, 1), (6, 4, 2)])
def test_a_resumed_run_keeps_its_choices_on_other_devices(config, before, now, used):
    first = make_plan(open_config(config), before)
    second = make_plan(open_config(config, log_every=3), now, first.chosen)
    assert (second.batch_size, second.num_devices) == (before, used)
    assert differences(first.identity(), second.identity()) == []


def test_a_lost_photo_is_named_and_does_not_make_it_another_run(config, tmp_path):
    first = make_plan(open_config(config), 1)
    data = shutil.copytree(config.data.source, tmp_path / "moved")
    (data / "JPEGImages/c.jpg").write_bytes(b"")
    moved = replace(config, data=replace(config.data, source=str(data)))
    second = make_plan(open_config(moved), 1, first.chosen)
    assert differences(first.identity(), second.identity()) == []
    assert "unreadable photo, left out (1)" in second.notes[0] and "c.jpg" in second.notes[0]


@pytest.fixture(scope="module")
def trained():
    model = tiny_model()
    return TrainedModel(model.config, Resize(48, 80), ("cow", "Dog", "hen"), tiny_params(model))


@pytest.mark.parametrize("anchor_sizes", [(20, 32), (40, 64)])
def test_fine_tuning_keeps_all_that_still_applies(trained, anchor_sizes):
    model = tiny_model(anchor_sizes=anchor_sizes).clone(num_classes=2)
    new, old = params_from(trained, model, ("cat", "dog"), jax.random.key(0)), trained.params
    assert_trees_close([new["trunk"], new["roi_head"]], [old["trunk"], old["roi_head"]], 0)
    assert_trees_close(new["rpn"]["conv"], old["rpn"]["conv"], 0)
    same = np.array_equal(new["rpn"]["deltas"]["bias"], old["rpn"]["deltas"]["bias"])
    assert same == (anchor_sizes == (20, 32))
    bias, kernel = old["predictor"]["classes"]["bias"], old["predictor"]["deltas"]["kernel"]
    assert_array_equal(new["predictor"]["classes"]["bias"], np.float32([bias[0], 0, bias[2]]))
    assert_array_equal(new["predictor"]["deltas"]["kernel"][:, 8:], kernel[:, 8:12])


@pytest.mark.slow
def test_init_starts_a_new_run_that_resumes_without_its_file(config, trained, tmp_path):
    write_model(tmp_path / "init.safetensors", trained)
    config = open_config(config, init=str(tmp_path / "init.safetensors"), steps=2, learning_rate=0)
    detector = jrcnn.train(config, tmp_path / "run")
    assert detector.classes == ("cat", "dog") and rows(tmp_path / "run")[0]["step"] == 2
    assert detector.model.anchor_sizes == (20, 32)
    assert_trees_close(detector.params["roi_head"], trained.params["roi_head"], 0)
    (tmp_path / "init.safetensors").unlink()
    jrcnn.train(config, tmp_path / "run")
    with pytest.raises(jrcnn.InputError, match=r"train\.init was"):
        jrcnn.train(with_train(config, init=None), tmp_path / "run")


def test_a_run_from_before_a_setting_existed_had_its_default(config):
    now = make_plan(config, 1).identity()
    before = now | {"train": {k: x for k, x in now["train"].items() if k != "decay"}}
    assert differences(before | {"format_version": 1}, now | {"format_version": 2}) == []
    cosine = make_plan(with_train(config, decay="cosine"), 1).identity()
    assert differences(before, cosine) == ["train.decay was step, now cosine"]


def test_a_frozen_layer_that_does_not_exist_is_named(config):
    with pytest.raises(jrcnn.InputError, match=r"train\.frozen: .* with fc6; .* roi_head/fc6"):
        make_plan(with_train(config, frozen="trunk/conv1,fc6"), 1)


@pytest.mark.parametrize(
    ("steps", "val_photos", "every"),
    [
        (5002, 1000, 5002),
        (820, 87, 820),
        (820, 40, 205),
        (70_000, 4952, 10_000),
        (10_002, 4952, 5001),
    ],
)
def test_no_validation_comes_just_before_the_last(config, steps, val_photos, every):
    plan = make_plan(open_config(config, steps=steps), 1)
    assert replace(plan, val_data=SimpleNamespace(records=range(val_photos))).eval_every == every
