import json

import pytest

from jrcnn.data.partition import partition
from jrcnn.data.sources import open_dataset
from tests.data.exports import photo, write, xml, yolo
from tests.helpers import run_cli, voc_xml


def labelled(folder, names):
    files = {f"{folder}/{name}.xml": xml(1) for name in names}
    return files | {f"{folder}/{name}.jpg": photo(name) for name in names}


def split(root, files, train="auto", val="auto"):
    found = partition(open_dataset(str(write(root, files))), train, val)
    return *({int(r.id) for r in records} for records in found[:2]), " ".join(found.notes)


def test_with_no_split_a_stable_part_is_held_out(tmp_path):
    train, val, notes = split(tmp_path / "a", labelled(".", range(40)))
    assert (len(train), len(val), train & val) == (34, 6, set()) and "6 training photos" in notes
    assert split(tmp_path / "b", labelled("elsewhere", range(40)))[1] == val
    assert len(split(tmp_path / "a", labelled(".", range(42)))[1] & val) >= 4


def test_no_class_is_lost_to_validation(tmp_path):
    files = {f"{i}.xml": voc_xml([(f"class{max(i, 1)}", (1, 1, 9, 9), 0)]) for i in range(20)}
    assert split(tmp_path / "a", labelled(".", range(20)) | files)[1] in ({0}, {1})
    assert split(tmp_path / "b", labelled(".", [0]))[:2] == ({0}, set())


def test_test_photos_are_neither_trained_nor_validated_on(tmp_path):
    train, val, _ = split(tmp_path, labelled(".", range(10)) | labelled("test", [9, 10]))
    assert train | val == set(range(9)) and len(val) == 1


def test_a_copy_of_a_validation_photo_leaves_training(tmp_path):
    files = labelled("train", range(10)) | labelled("valid", [20, 21]) | {"valid/20.jpg": photo(3)}
    train, val, notes = split(tmp_path, files)
    assert (train, val) == (set(range(10)) - {3}, {20, 21}) and "left out of training: 3" in notes
    train, _, notes = split(tmp_path, {}, "train", "valid")
    assert len(train) == 10 and "1 training photos are in validation too" in notes


@pytest.mark.parametrize("val", ["images/train", "images"])
def test_validation_that_points_at_the_training_photos(tmp_path, val):
    files = {f"labels/train/{i}.txt": yolo(1) for i in range(20)}
    files |= {f"images/train/{i}.jpg": photo(i) for i in range(20)}
    files["data.yaml"] = f"train: images/train\nval: {val}\nnames: [dog, cat]"
    train, val, _ = split(tmp_path, files)
    assert (len(train), len(val), train & val) == (17, 3, set())


def test_check_reports_all_splits_and_changes_nothing(tmp_path, capsys):
    files = labelled("train", range(4)) | labelled("val", [7, 8]) | {"val/8.jpg": photo(2)}
    write(tmp_path, files | {"train/0.xml": "<annotation>", "train/new.jpg": None})
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    status, out, _ = run_cli(capsys, "check", tmp_path, "--json")
    report = json.loads(out)
    assert (status, report["images"], report["boxes"], report["classes"]) == (
        0,
        5,
        10,
        ["cat", "dog"],
    )
    assert report["splits"] == {
        "train": {"images": 3, "boxes": 6},
        "val": {"images": 2, "boxes": 4},
    }
    assert report["shared"] == [{"splits": ["train", "val"], "count": 1, "ids": ["2"]}]
    assert report["box_sizes"]["max"] == 31 and report["anchors"]["matched"] == 10
    assert [p["file"].rpartition("/")[2] for p in report["problems"]] == ["0.xml", "new.jpg", "2"]
    text = run_cli(capsys, "check", tmp_path)[1]
    assert all(words in text for words in ("5 photos", "0.xml: not valid XML", "10 of 10 boxes"))
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
