"""What is mended, what is left out, and that each is named."""

import json
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from jrcnn import InputError
from jrcnn.data.batches import BatchLoader
from jrcnn.data.inspection import trainable
from jrcnn.data.photos import load_record_photo
from jrcnn.data.records import BAD_LABELS, MAX_BOXES, REVERSED, class_names
from jrcnn.data.resizing import Resize
from tests.data.exports import OBJECTS, coco, numbers, objects, photo, read_all, write, xml, yolo
from tests.helpers import voc_xml

YOLO = {"classes.txt": "dog\ncat", "b.txt": yolo(2), "b.jpg": 2, "a.jpg": 1}


def coco_with(tmp_path, change):
    contents = coco({1: "a.jpg", 2: "b.jpg"})
    change(contents, contents["annotations"][-1])  # the dog on photo 1
    return read_all(write(tmp_path, {"x.json": contents, "a.jpg": 1, "b.jpg": 2}))


@pytest.mark.parametrize(
    "change",
    [
        lambda c, a: a.update(image_id=2.0, category_id="1", iscrowd=None, area=None),
        lambda c, a: a.update(bbox=["32", 10.0, "3.2e1", 30], iscrowd="0", segmentation={"x": 1}),
        lambda c, a: c["images"][0].update(id="2", height="40", width=64.0),
        lambda c, a: c["images"][0].update(height=None, width=0),
        lambda c, a: c["categories"].extend(
            [{"id": 0, "name": "unused"}, {"id": 2, "name": " cat "}]
        ),
    ],
)
def test_coco_as_people_save_it(tmp_path, change):
    records, problems = coco_with(tmp_path, change)
    assert (numbers(records), problems, class_names(records)) == ([1, 2], {}, ("cat", "dog"))


def test_coco_with_a_bom_and_crlf(tmp_path):
    text = json.dumps(coco({1: "a.jpg"}), indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert numbers(read_all(write(tmp_path, {"x.json": text, "a.jpg": 1}))[0]) == [1]


@pytest.mark.parametrize(
    ("change", "kept", "problem"),
    [
        (lambda c, a: a.update(bbox=[64, 40, -32, -30]), [1, 2], REVERSED),
        (lambda c, a: c["annotations"].append(a | {"image_id": 99}), [1, 2], "unknown image ids"),
        (lambda c, a: a.update(bbox=[]), [2], BAD_LABELS),
        (lambda c, a: a.update(bbox=[1, None, "inf", 3]), [2], BAD_LABELS),
        (lambda c, a: a.update(category_id=3), [2], BAD_LABELS),
        (lambda c, a: c["annotations"].extend([a] * MAX_BOXES), [2], BAD_LABELS),
    ],
)
def test_coco_problems(tmp_path, change, kept, problem):
    records, problems = coco_with(tmp_path, change)
    [(kind, [named])] = problems.items()
    assert numbers(records) == kept and problem in kind and "x.json" in named


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c, a: c["images"][1].update(id=2), "image id 2 stands twice"),
        (lambda c, a: c["images"][1].update(file_name="a.jpg"), "several image ids for .*a.jpg"),
        (lambda c, a: c["categories"][1].update(id=1), "category id 1 stands twice"),
        (lambda c, a: c.pop("categories"), "missing required field `categories`"),
        (lambda c, a: a.update(bbox="1,2,3,4"), r"annotations\[2\]\.bbox"),
    ],
)
def test_ambiguous_coco_is_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=rf"x\.json.*{message}"):
        coco_with(tmp_path, change)


def test_a_crowd_is_not_trained_on(tmp_path):
    records, _ = coco_with(tmp_path, lambda c, a: a.update(iscrowd=1))
    assert trainable(records[0]).tolist() == [True, False] and records[0].crowd[1]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + yolo(1).replace("\n", " \r\n\r\n").replace(" ", "\t"),
        "1.0 .1875 .375 .25 5e-1 0.93\n0 0.75 0.625 0.5 0.75",
        "1 .0625 .125 .3125 .2 .1 .625\n0 .5 .25 1 .25 1 1 .5 1",  # polygons
    ],
)
def test_yolo_as_people_save_it(tmp_path, text):
    records, problems = read_all(write(tmp_path, YOLO | {"a.txt": text}))
    assert (numbers(records), problems) == ([1, 2], {})


def test_yolo_keypoints_and_names_that_yaml_would_convert(tmp_path):
    files = {"data.yaml": "names: [no, 007]\nkpt_shape: [1, 2]", "a.jpg": 1}
    [record], _ = read_all(write(tmp_path, files | {"a.txt": yolo(1).replace("\n", " .9 .9\n")}))
    assert objects(record) == [("007", OBJECTS[1][0][1]), ("no", OBJECTS[1][1][1])]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n0 32 20 10 10", "line 2: write coordinates as fractions"),
        ("2 .5 .5 .1 .1", "class number, one of 0, 1"),
        ("0 0,5 0,5 0,1 0,1", "write `class x y width height`"),
        ("0 .5 nan .1 .1", "fractions"),
        ("0 .5 .5 .1 .1\n" * (MAX_BOXES + 1), "more than 20,000 boxes"),
    ],
    ids=range(5),
)
def test_bad_yolo_leaves_out_its_photo(tmp_path, text, cause):
    records, problems = read_all(write(tmp_path, YOLO | {"a.txt": text}))
    assert numbers(records) == [2]
    assert "a.txt" in problems[BAD_LABELS][0] and cause in problems[BAD_LABELS][0]


def test_photos_without_objects_and_without_labels(tmp_path):
    write(tmp_path, YOLO | {"a.txt": "", "c.jpg": 3})
    records, problems = read_all(tmp_path)
    assert [len(r.names) for r in records] == [0, 1]
    assert problems == {"no label file, left out": [str(tmp_path / "c.jpg")]}
    records, problems = read_all(write(tmp_path, {"data.yaml": "names: [dog, cat]"}))
    assert [len(r.names) for r in records] == [0, 1, 0]
    assert problems == {"no label file, taken as having no objects": [str(tmp_path / "c.jpg")]}


def test_boxes_past_the_edge_reversed_or_of_no_size(tmp_path):
    boxes = [(0, 0, 10, 10), (30, 20, 11, 6), (51, 31, 90, 70), (7, 7, 7, 7), (80, 5, 90, 9)]
    text = voc_xml([("cat", box, 0) for box in boxes], size=(99, 99))
    [record], problems = read_all(write(tmp_path, {"a.xml": text, "a.jpg": 1}))
    truth = BatchLoader([record], ["cat"], Resize(40, 64)).load([0]).truth
    assert truth.boxes[truth.valid].tolist() == [[0, 0, 10, 10], [10, 5, 30, 20], [50, 30, 64, 40]]
    assert [kind.split(",")[0] for kind in problems] == [
        "reversed corners",
        "wrong size",
        "boxes past the edge",
        "boxes of one pixel or less",
    ]


def test_a_photo_that_was_shrunk_after_labelling_is_left_out(tmp_path):
    records, problems = read_all(
        write(tmp_path, {"a.xml": xml(1), "a.jpg": photo(1, size=(20, 32))})
    )
    assert not records
    assert (
        "says 64x40, the photo is 32x20" in problems["photo resized after labelling, left out"][0]
    )


def test_two_photos_of_one_name_need_a_filename(tmp_path):
    write(tmp_path, {"a.xml": xml(1, filename="a.png"), "a.png": 1, "a.jpg": 2})
    assert numbers(read_all(tmp_path)[0]) == [1]
    assert "its photo could be" in read_all(write(tmp_path, {"a.xml": xml(1)}))[1][BAD_LABELS][0]


def test_two_label_files_for_one_photo_are_not_chosen_between(tmp_path):
    records, problems = read_all(
        write(tmp_path, {"x/a.xml": xml(1), "y/a.xml": xml(2), "a.jpg": 1})
    )
    assert not records and "a.jpg is labelled by" in problems[BAD_LABELS][0]


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags.tobytes()


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize(
    "labels",
    [{"a.xml": xml(3)}, {"x.json": coco({3: "a.jpg"})}, {"a.txt": yolo(3), "classes.txt": "a\nb"}],
)
@pytest.mark.parametrize(
    ("format", "mode", "turns", "tags"),
    [
        ("JPEG", "L", 1, exif(6)),
        ("JPEG", "CMYK", 2, exif(3)),
        ("WEBP", "RGBA", -1, exif(8)),
        ("PNG", "P", 0, exif(0)),
        ("PNG", "I;16", 0, exif(99)),
        ("JPEG", "RGB", 0, exif(6)[:17]),
        ("PNG", "RGB", 0, b"Exif\0\0nonsense"),
        ("WEBP", "RGB", 0, b"nonsense"),
    ],
    ids=range(8),
)
def test_boxes_stay_on_their_objects_in_any_photo(tmp_path, labels, format, mode, turns, tags):
    upright = np.zeros((40, 64), np.uint8)
    upright[20:30, 8:40] = 255
    stored = np.rot90(upright, turns)
    image = Image.fromarray(stored * np.uint16(257) if mode == "I;16" else stored).convert(mode)
    image.save(file := BytesIO(), format, exif=tags)
    [record], problems = read_all(write(tmp_path, labels | {"a.jpg": file.getvalue()}))
    rows, columns = np.nonzero(np.asarray(load_record_photo(record))[..., 1] > 127)
    bright = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert (record.boxes.tolist(), problems) == ([bright], {})


@pytest.mark.parametrize(
    "content", [b"", b"text", photo(1)[:900], photo(1, "PNG")[:900]], ids=range(4)
)
def test_an_unreadable_photo_shows_before_training(tmp_path, content):
    records, problems = read_all(write(tmp_path, {"a.xml": xml(1), "a.jpg": content}))
    assert not records and "a.jpg" in problems["unreadable photo, left out"][0]


def test_a_photo_that_goes_bad_later_is_named_once_and_blank(tmp_path, capsys):
    records, _ = read_all(write(tmp_path, YOLO | {"a.txt": yolo(1)}))
    loader = BatchLoader(records, ["cat", "dog"], Resize(40, 64))
    (tmp_path / "a.jpg").write_bytes(b"")
    for _ in range(30):
        images, _, truth = loader.load([0, 1])
    assert images.any((1, 2, 3)).tolist() == truth.valid.any(1).tolist() == [False, True]
    assert capsys.readouterr().err.count("a.jpg: cannot read") == 1
    with pytest.raises(InputError, match="in a row"):
        loader.load([0] * 30)


def test_limits(tmp_path):
    huge = BytesIO()
    Image.new("1", (20_000, 10_000)).save(huge, "PNG")
    write(tmp_path / "voc", {"a.xml": xml(1), "a.png": huge.getvalue(), "b.xml": "", "b.jpg": 2})
    write(tmp_path, {"big.json": "", "deep.json": '{"images": [], "x": ' + "[" * 10**6})
    for name, size in [("voc/b.xml", 33 * 2**20), ("big.json", 9 * 2**30)]:
        with (tmp_path / name).open("wb") as file:
            file.truncate(size)  # sparse
    problems = str(read_all(tmp_path / "voc")[1])
    assert "exceeds limit of 178956970 pixels" in problems and "limit of 32 MB" in problems
    write(
        tmp_path, {"nested" + "/x" * 40 + "/a.xml": "", "yaml/data.yaml": "names: " + "[" * 10**5}
    )
    for name, message in [
        ("big.json", "limit of 8,192 MB"),
        ("deep.json", "nested too deeply"),
        ("nested", "more than 32 levels"),
        ("yaml", "not a YOLO data file"),
    ]:
        with pytest.raises(InputError, match=message):
            read_all(tmp_path / name)
