"""The folders that labelling tools write. Photos 1 and 2 are for training, and 3 for validation."""

import json

import numpy as np
import pytest

from jrcnn import InputError
from jrcnn.data.inspection import inspect, usable
from jrcnn.data.sources import open_dataset
from tests.data.exports import coco, numbers, read_all, write, xml, yolo
from tests.helpers import run_cli

NAMES = "dog\ncat\n"


def pairs(label_pattern, photo_pattern, make, train="train", val="val"):
    """The validation photo has the name of a training photo."""
    files = {}
    for number, split, name in [(1, train, "a"), (2, train, "b"), (3, val, "a" if val else "c")]:
        files[photo_pattern.format(split=split, name=name)] = number
        if make:
            files[label_pattern.format(split=split, name=name)] = make(number)
    return files


def flat(label_pattern, photo_pattern, make):
    return pairs(label_pattern, photo_pattern, make, "", "")


def coco_splits(json_pattern, photo_pattern, file_name="{name}.jpg", train="train", val="val"):
    files = pairs("", photo_pattern, None, train, val)
    for split, names in [(train, {1: "a", 2: "b"}), (val, {3: "a"})]:
        names = {n: file_name.format(split=split, name=name) for n, name in names.items()}
        files[json_pattern.format(split=split)] = coco(names)
    return files


ULTRALYTICS = pairs("labels/{split}/{name}.txt", "images/{split}/{name}.jpg", yolo)
DEVKIT = flat("Annotations/{name}.xml", "JPEGImages/{name}.jpg", xml)
WITH_SPLITS = {
    "VOC with masks": DEVKIT
    | {"ImageSets/Main/train.txt": "a\nb", "ImageSets/Main/val.txt": "c"}
    | {"SegmentationClass/a.png": None, "ImageSets/Segmentation/val.txt": "a"},
    "VOC, per-class lists only": DEVKIT
    | {"ImageSets/Main/cat_train.txt": "a  1\nb -1\n", "ImageSets/Main/cat_val.txt": "c  0\n"},
    "VoTT": flat("x-export/Annotations/my%20{name}.xml", "x-export/JPEGImages/my {name}.jpg", xml)
    | {
        "x-export/ImageSets/Main/cat_train.txt": "my%20a.jpg 1",
        "x-export/pascal_label_map.pbtxt": "",
    }
    | {"x-export/ImageSets/Main/dog_train.txt": "my%20a.jpg 1\nmy%20b.jpg 1"}
    | {"x-export/ImageSets/Main/cat_val.txt": "my%20c.jpg 1"},
    "CVAT VOC, nested": pairs(
        "Annotations/{split}/{name}.xml", "JPEGImages/{split}/{name}.jpg", xml, "x", "y"
    )
    | {"ImageSets/Main/Train.txt": "x/a\nx/b", "ImageSets/Main/Validation.txt": "y/a"},
    "Roboflow VOC": pairs("{split}/{name}.xml", "{split}/{name}.jpg", xml, val="valid")
    | {"README.roboflow.txt": "Exported"},
    "VOC, a folder for each split": pairs(
        "{split}/annots/{name}.xml", "{split}/images/{name}.JPG", xml, "Training", "Validation"
    ),
    "COCO release": coco_splits(
        "annotations/instances_{split}.json", "{split}/{name}.jpg", train="train2017", val="val2017"
    )
    | {"annotations/captions_val2017.json": {"images": [], "annotations": []}}
    | {"annotations/person_keypoints_val2017.json": coco({2: "b.jpg"})},
    "CVAT COCO": coco_splits(
        "annotations/instances_{split}.json",
        "images/{split}/{name}.jpg",
        train="Train",
        val="Validation",
    ),
    "Roboflow COCO": coco_splits(
        "{split}/_annotations.coco.json", "{split}/{name}.jpg", val="valid"
    ),
    "COCO, stale paths": coco_splits(
        "pets_{split}.JSON", "{split}/{name}.jpg", "C:\\me\\{split}\\{name}.JPG"
    ),
    "COCO, split anew": coco_splits("{split}.json", "{split}/{name}.jpg")
    | {"train.json": coco({1: "val/a.jpg", 2: "train/b.jpg"}), "val.json": coco({3: "train/a.jpg"})}
    | {"val/a.jpg": 1, "train/a.jpg": 3},
    "Ultralytics": ULTRALYTICS
    | {
        "pets.yaml": "path: ../datasets/pets\ntrain: images/train\nval: [images/val]\ntest:\n"
        "names:\n  0: dog\n  1: cat"
    },
    "Ultralytics, folders of any name": pairs(
        "labels/{split}/{name}.txt", "images/{split}/{name}.jpg", yolo, "may", "june"
    )
    | {
        "data.yml": "\ufefftrain: /home/me/images/may\r\nval: D:\\x\\images\\june\r\n"
        "names: [dog, cat]"
    },
    "Ultralytics, lists": flat("labels/{name}.txt", "images/{name}.jpg", yolo)
    | {"data.yaml": "train: one.txt\nval: two.txt\nnames: [dog, cat]"}
    | {"one.txt": "./images/a.jpg\n./images/b.jpg", "two.txt": "./images/c.jpg"},
    "Roboflow YOLO": pairs(
        "{split}/labels/{name}.txt", "{split}/images/{name}.jpg", yolo, val="valid"
    )
    | {
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
        "nc: 2\nnames: ['dog', 'cat']"
    }
    | {"README.dataset.txt": "# pets"},
    "Roboflow Darknet": pairs("{split}/{name}.txt", "{split}/{name}.jpg", yolo, val="valid")
    | {"train/_darknet.labels": NAMES, "valid/_darknet.labels": NAMES},
    "CVAT YOLO": pairs(
        "obj_{split}_data/{name}.txt", "obj_{split}_data/{name}.jpg", yolo, val="valid"
    )
    | {"obj.names": NAMES, "obj.data": "classes = 2", "valid.txt": "data/obj_valid_data/a.jpg"}
    | {"train.txt": "data/obj_train_data/a.jpg\ndata/obj_train_data/b.jpg"},
    "labelImg YOLO, lists that disagree": pairs("{split}/{name}.txt", "{split}/{name}.jpg", yolo)
    | {"train/classes.txt": NAMES, "val/classes.txt": "cat", "val/a.txt": "0" + yolo(3)[1:]},
}
WITHOUT_SPLITS = {
    "labelImg VOC": flat("{name}.xml", "{name}.jpg", xml),
    "images and annots": flat("annots/{name}.xml", "images/{name}.jpeg", xml),
    "Label Studio VOC": flat("Annotations/{name}.xml", "images/{name}.png", xml),
    "labelme VOC": DEVKIT | {"AnnotationsVisualization/a.jpg": None, "class_names.txt": NAMES},
    "VOC beside a YOLO copy": DEVKIT | {"labels/a.txt": "1 .5 .5 .1 .1"},
    "names that repeat": pairs("{split}/{name}.xml", "{split}/{name}.jpg", xml, "may", "june"),
    "non-Latin names": flat("ラベル/猫 é{name}.xml", "写真/猫 e\u0301{name}.JPG", xml),
    "photos named only inside": {
        f"{n}.xml": xml(n, filename=f"C:\\old\\p{n}.jpg") for n in (1, 2, 3)
    }
    | {f"p{n}.jpg": n for n in (1, 2, 3)},
    "wrong filenames": flat("{name}.xml", "{name}.jpg", lambda n: xml(n, filename="a.jpg")),
    "Label Studio COCO": flat("", "images/{name}.jpg", None)
    | {
        "result.json": coco(
            {1: "images\\a.jpg", 2: "../../upload/7/b.jpg", 3: "images/%63.jpg"}, (0, 1), -1
        )
    },
    "labelme COCO": flat("", "JPEGImages/{name}.jpg", None)
    | {"Visualization/a.jpg": None}
    | {
        "annotations.json": coco(
            {n: f"JPEGImages/{x}.jpg" for n, x in enumerate("abc", 1)}, (90, 7), 10**18
        )
    },
    "Label Studio YOLO": flat("labels/{name}.txt", "images/{name}.jpg", yolo)
    | {"classes.txt": NAMES, "notes.json": {"categories": [], "info": {}}},
    "labelImg YOLO": flat("{name}.txt", "{name}.jpg", yolo)
    | {"classes.txt": "\ufeffdog \r\n\r\ncat"},
}


@pytest.mark.parametrize("layout", WITH_SPLITS)
def test_layouts_with_splits(tmp_path, layout):
    dataset = open_dataset(str(write(tmp_path, WITH_SPLITS[layout])))
    assert (numbers(dataset.read("train")), numbers(dataset.read("valid"))) == ([1, 2], [3])
    assert not dataset.has("test")
    lost = {"a split that is not there": [f"{tmp_path}/data.yaml: test"]}
    assert read_all(tmp_path)[1] == (lost if layout == "Roboflow YOLO" else {})


@pytest.mark.parametrize("layout", WITHOUT_SPLITS)
def test_layouts_without_splits(tmp_path, layout):
    dataset = open_dataset(str(write(tmp_path, WITHOUT_SPLITS[layout])))
    assert numbers(records := dataset.read("all")) == [1, 2, 3]
    assert len({record.id for record in records}) == 3
    assert not dataset.has("train")


@pytest.mark.parametrize(
    ("layout", "inner", "expected"),
    [
        ("COCO release", "annotations/instances_val2017.json", [3]),
        ("COCO release", "annotations", [1, 2, 3]),
        ("Roboflow COCO", "valid/_annotations.coco.json", [3]),
        ("Roboflow YOLO", "data.yaml", [1, 2, 3]),
        ("CVAT YOLO", "obj.data", [1, 2, 3]),
        ("VOC with masks", "Annotations", [1, 2, 3]),
        ("Label Studio YOLO", "labels", [1, 2, 3]),
    ],
)
def test_a_file_or_the_folder_of_labels_will_do(tmp_path, layout, inner, expected):
    write(tmp_path, (WITH_SPLITS | WITHOUT_SPLITS)[layout])
    assert numbers(open_dataset(str(tmp_path / inner)).read("all")) == expected


@pytest.mark.parametrize("layout", ["VOC with masks", "CVAT COCO", "Ultralytics"])
def test_photos_that_lie_elsewhere(tmp_path, layout):
    files = WITH_SPLITS[layout].items()
    write(tmp_path / "labels only", {k: v for k, v in files if not k.endswith((".jpg", ".png"))})
    write(tmp_path / "far", {k: v for k, v in files if k.endswith(".jpg")})
    dataset = open_dataset(str(tmp_path / "labels only"), str(tmp_path / "far"))
    assert (numbers(dataset.read("train")), numbers(dataset.read("val"))) == ([1, 2], [3])
    with pytest.raises(InputError, match=r"2 of 2 photos cannot be used.*--images"):
        usable(inspect(open_dataset(str(tmp_path / "labels only")).read("train")))


def test_a_data_yaml_that_lies_elsewhere(tmp_path):
    write(tmp_path / "datasets/pets", ULTRALYTICS)
    write(tmp_path / "cfg", {"pets.yaml": WITH_SPLITS["Ultralytics"]["pets.yaml"]})
    assert numbers(open_dataset(str(tmp_path / "cfg/pets.yaml")).read("train")) == [1, 2]


@pytest.mark.parametrize(
    "layout", ["Roboflow VOC", "Roboflow COCO", "Roboflow Darknet", "names that repeat"]
)
def test_a_missing_photo_is_not_replaced_by_another_of_its_name(tmp_path, layout):
    files = (WITH_SPLITS | WITHOUT_SPLITS)[layout]
    records, problems = read_all(write(tmp_path, {k: v for k, v in files.items() if v != 1}))
    assert numbers(records) == [2, 3]
    assert list(problems) == ["missing photo, left out"]


def test_links_are_followed_but_not_in_circles_and_runs_are_not_data(tmp_path):
    write(tmp_path, {"store/a.jpg": 1, "data/a.xml": xml(1), "data/runs/x/examples/a.jpg": None})
    write(tmp_path / "data", {"runs/x/run.json": "{}", "runs/x/.lock": "", "__MACOSX/a.xml": ""})
    (tmp_path / "data/elsewhere").symlink_to(tmp_path / "store")
    (tmp_path / "store/back").symlink_to(tmp_path / "data")
    records, problems = read_all(tmp_path / "data")
    assert (numbers(records), problems) == ([1], {})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", {"version": "5.2", "flags": {}, "shapes": []}, "labelme's own JSON"),
        (
            "p.json",
            [{"id": 1, "annotations": [{"result": []}]}],
            "Label Studio's own JSON; export as",
        ),
        ("x-asset.json", {"asset": {"id": "x"}, "regions": []}, "VoTT's own JSON"),
        (
            "annotations.xml",
            "<annotations><version/><image/></annotations>",
            "CVAT's own XML.*COCO 1.0",
        ),
        ("all.zip", b"PK", "unpack it|all.zip is not that"),
    ],
)
def test_a_tools_own_format_is_named(tmp_path, name, content, message):
    write(tmp_path, {name: content, "a.jpg": 1})
    for source in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=message):
            usable(open_dataset(str(source)).read("all"))


def test_five_real_exports_agree(shared, capsys):
    def by_photo(source):
        records = inspect(open_dataset(str(source), str(shared / "exports/images")).read("all"))
        return {r.image: r for r in records}

    expected = by_photo(shared / "exports/coco-cvat.json")
    for name in ("voc", "voc-cvat", "yolo-cvat", "coco-cvat.json", "coco-large-ids.json"):
        flags = shared / "exports" / name, f"--images={shared}/exports/images", "--json"
        report = json.loads(run_cli(capsys, "check", *flags)[1])
        assert (report["images"], report["boxes"], len(report["classes"])) == (100, 273, 20)
        for photo, record in by_photo(flags[0]).items():
            other = expected[photo]
            close = abs(record.boxes[:, None] - other.boxes).max(2) < 1.001
            close &= np.equal.outer(record.names, other.names)
            assert close.any(0).all() and close.any(1).all()
