import json

import pytest
import safetensors.numpy

import jrcnn
from jrcnn.inference.model_file import read_model
from jrcnn.training.workdir import read_rows, read_run
from tests.helpers import assert_trees_close

# What released formats hold, to the letter. Every later release must open them.
FORMAT_1 = {
    "format_version": 1,
    "classes": ["cat", "犬", "<b>"],
    "model": {
        "backbone": "vgg_tiny",
        "anchor_sizes": [20, 32],
        "anchor_ratios": [1],
        "min_proposal_size": 4,
        "proposal_candidates": 6000,
        "proposal_nms_iou": 0.7,
        "proposals": 50,
        "roi_operator": "pool",
        "score_threshold": 0.05,
        "nms_iou": 0.3,
        "max_detections": 20,
    },
    "resize": {"short_side": 48, "long_side": 80, "mode": "bilinear_antialias"},
}
FORMAT_2 = FORMAT_1 | {
    "format_version": 2,
    "model": FORMAT_1["model"] | {"geometry": "jrcnn", "score_with_objectness": False},
    "resize": FORMAT_1["resize"] | {"canvas_multiple": 16},
}
FORMAT_1_KERNELS = {
    "trunk/conv1_1": (3, 3, 3, 16),
    "trunk/conv2_1": (3, 3, 16, 32),
    "trunk/conv3_1": (3, 3, 32, 32),
    "trunk/conv3_2": (3, 3, 32, 32),
    "trunk/conv4_1": (3, 3, 32, 48),
    "trunk/conv4_2": (3, 3, 48, 48),
    "rpn/conv": (3, 3, 48, 48),
    "rpn/objectness": (48, 4),
    "rpn/deltas": (48, 8),
    "roi_head/fc6": (2352, 128),
    "roi_head/fc7": (128, 128),
    "predictor/classes": (128, 4),
    "predictor/deltas": (128, 16),
}


def rewrite(model_file, path, header):
    metadata = None if header is None else {"jrcnn": json.dumps(header)}
    safetensors.numpy.save_file(safetensors.numpy.load_file(model_file), path, metadata)
    return path


def test_a_model_comes_back_whole(trained, model_file, tmp_path):
    old = [rewrite(model_file, tmp_path / str(i), x) for i, x in enumerate([FORMAT_1, FORMAT_2])]
    for path in (model_file, model_file.parent, *old):
        found = read_model(path)
        assert found[:3] == trained[:3]
        assert_trees_close(found.params, trained.params, 0)


def test_format_1_names_and_shapes(model_file):
    expected = {f"{name}/kernel": shape for name, shape in FORMAT_1_KERNELS.items()}
    expected |= {f"{name}/bias": shape[-1:] for name, shape in FORMAT_1_KERNELS.items()}
    assert {k: x.shape for k, x in safetensors.numpy.load_file(model_file).items()} == expected


def test_a_model_file_is_as_readable_as_any_other(model_file, tmp_path):
    (tmp_path / "plain").touch()
    assert model_file.stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (FORMAT_1 | {"model": FORMAT_1["model"] | {"backbone": "vgg19"}}, "damaged"),
        (None, "not a jrcnn model"),
        ({"format_version": 99}, "newer"),
        (FORMAT_1 | {"model": {"colour": 1}}, "damaged"),
        (FORMAT_1 | {"classes": ["cat"]}, "predictor/classes/bias"),
    ],
)
def test_a_wrong_file_is_named(model_file, tmp_path, header, message):
    with pytest.raises(jrcnn.InputError, match=f"odd.*{message}"):
        read_model(rewrite(model_file, tmp_path / "odd", header))


def test_stored_json_that_is_nested_too_deeply_is_named(tmp_path):
    deep = "[" * 10**6 + "\n"
    safetensors.numpy.save_file({}, tmp_path / "model", {"jrcnn": deep})
    with pytest.raises(jrcnn.InputError, match="model: its settings are damaged"):
        read_model(tmp_path / "model")
    (tmp_path / "run.json").write_text(deep)
    for read, path in ((read_run, tmp_path), (read_rows, tmp_path / "run.json")):
        with pytest.raises(jrcnn.InputError, match=r"run\.json"):
            read(path)


def test_a_truncated_or_absent_file_is_named(model_file, tmp_path):
    with pytest.raises(jrcnn.InputError, match="no such model"):
        jrcnn.load(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(model_file.read_bytes()[:-9])
    with pytest.raises(jrcnn.InputError, match="cut short"):
        jrcnn.load(tmp_path)
