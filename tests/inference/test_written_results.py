"""`jrcnn eval --output`, on labels that are the model's own detections."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jrcnn
from jrcnn.inference.model_file import write_model
from tests.data.exports import photo, read_all, write
from tests.helpers import run_cli

CLASSES = ("cat", "犬", "../a/b")
IDS = {"cat": 7, "犬": 0, "../a/b": 90}


@pytest.fixture(scope="module")
def setting(trained, tmp_path_factory):
    home = write(tmp_path_factory.mktemp("home"), {"data/my photo.png": photo(0, "PNG")})
    write_model(home / "m.safetensors", trained._replace(classes=CLASSES))
    detector = jrcnn.load(home / "m.safetensors")
    [found] = detector.predict([home / "data/my photo.png"])
    boxes = np.concatenate([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]], 1)
    labels = {
        "images": [{"id": 20180000001, "file_name": "my photo.png"}],
        "categories": [{"id": i, "name": name} for name, i in IDS.items()],
        "annotations": [
            {"image_id": 20180000001, "category_id": IDS[name], "bbox": box}
            for name, box in zip(found.names, boxes.tolist(), strict=True)
        ],
    }
    return write(home, {"data/x.json": labels}), detector, found


@pytest.fixture
def evaluate(setting, capsys, monkeypatch):
    home, detector, _ = setting
    monkeypatch.setitem(vars(jrcnn), "load", lambda *_, **__: detector)  # compiled already
    monkeypatch.chdir(home)
    return lambda *flags: run_cli(capsys, "eval", *flags, "--data=data", "--json")


@pytest.mark.parametrize("output", ["new/results.json", "voc"])
def test_written_results_score_as_the_model_does(setting, evaluate, output):
    direct = json.loads(evaluate("m.safetensors", f"--output={output}", "--metric=coco")[1])
    from_file = json.loads(evaluate(f"--detections={output}", "--metric=coco")[1])
    assert from_file["stats"] == pytest.approx(direct["stats"], abs=1e-12)
    assert direct["map"] == 1
    if output == "voc":
        assert len(list((setting[0] / output).iterdir())) == 3
    else:
        results = json.loads((setting[0] / output).read_text())
        assert {result["image_id"] for result in results} == {20180000001}
        assert [result["category_id"] for result in results] == [IDS[n] for n in setting[2].names]


def test_a_higher_score_threshold_writes_fewer_results(setting, evaluate):
    home, _, found = setting
    threshold = f"--score-threshold={found.scores[2:4].mean()}"
    assert evaluate("m.safetensors", "--output=few.json", threshold)[0] == 0
    assert len(json.loads((home / "few.json").read_text())) == 3
    for flag in (threshold, "--vote-iou=0"):
        assert "needs a MODEL" in evaluate("--detections=few.json", flag)[2]


def test_yolo_results_read_back_as_labels(setting, evaluate):
    home, _, found = setting
    assert evaluate("m.safetensors", "--output=yolo", "--format=yolo")[0] == 0
    [record], _ = read_all(write(home / "yolo", {"images/my photo.png": photo(0, "PNG")}))
    assert record.names == found.names
    assert_allclose(record.boxes, found.boxes, atol=1e-3)


@pytest.mark.parametrize("output", ["data/labels", "data/x.json", "m.safetensors", "."])
def test_results_replace_nothing_and_stay_out_of_the_data(evaluate, output):
    status, _, error = evaluate("m.safetensors", f"--output={output}")
    assert status == 1 and "choose another --output" in error
