import pytest

from jrcnn import InputError
from jrcnn.data.inspection import inspect, usable
from jrcnn.data.records import class_names, labeller
from tests.helpers import read_records, record, voc_xml, write_voc

OBJECTS = [("cat", (1, 2, 30, 20), 0), ("dog", (11, 12, 13, 14), 1)]
CLEAN = voc_xml(OBJECTS)
PART = "<part><name>paw</name><bndbox><xmin>3</xmin><ymin>3</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></part>"  # noqa: E501


@pytest.fixture
def folder(tmp_path):
    return write_voc(tmp_path / "pets", {"a": OBJECTS, "b": []}, {"train": ["a"], "val": ["b"]})


@pytest.fixture
def devkit(tmp_path):
    root = tmp_path / "VOCdevkit"
    write_voc(root / "VOC2007", {"a": OBJECTS, "b": []}, {"trainval": ["a"], "test": ["b"]})
    write_voc(root / "VOC2012", {"c": OBJECTS}, {"trainval": ["c"]})
    return root


def ids(source, split):
    return [r.id for r in read_records(str(source), str(split))]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("xmin", "XMin").replace("object", "Object").encode(),
        CLEAN.replace("<annotation>", '<annotation xmlns="urn:tool">').encode(),
        CLEAN.replace("<object>", f"<object>{PART}").encode(),
        CLEAN.replace("<difficult>0</difficult>", "").replace(">60<", "><").encode(),
        voc_xml(
            [(" cat\n", ("1.0", " 2 ", "3e1", 20), "False"), ("dog", (13, 14, 11, 12), "1.0")]
        ).encode(),
    ],
)
def test_annotations_as_people_save_them(folder, text):
    (folder / "Annotations/a.xml").write_bytes(text)
    [found] = inspect(read_records(str(folder), "train"))
    assert found.boxes.tolist() == [[0, 1, 30, 20], [10, 11, 13, 14]]
    assert (found.names, found.difficult.tolist()) == (("cat", "dog"), [False, True])
    assert found.size == (40, 60)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid XML"),
        (CLEAN[:80], "not valid XML"),
        ("<page/>", "<page>"),
        (CLEAN.replace(">30<", ">30,5<"), "object 1 has <xmax> '30,5'"),
        (CLEAN.replace(">30<", ">nan<"), "object 1 has <xmax> 'nan'"),
        (CLEAN.replace("dog", " "), "object 2 has no <name>"),
        (CLEAN.replace("bndbox", "polygon"), "object 1 has no <bndbox>"),
        (CLEAN.replace("<difficult>1", "<difficult>maybe"), "object 2 has <difficult>"),
    ],
)
def test_a_bad_annotation_is_named_with_its_cause(folder, text, cause):
    (folder / "Annotations/a.xml").write_text(text)
    with pytest.raises(InputError, match=rf"a\.xml.*{cause}"):
        usable(read_records(str(folder), "train"))


def test_letter_case_and_line_ends_in_the_layout(folder):
    (folder / "ImageSets/Main/train.txt").unlink()
    (folder / "ImageSets/Main/Train.TXT").write_bytes(b"\xef\xbb\xbfb \r\n\r\na\r\nb")
    (folder / "JPEGImages/a.jpg").rename(folder / "JPEGImages/a.JPEG")
    (folder / "Annotations/a.xml").rename(folder / "Annotations/a.XML")
    (folder / "Annotations/._a.xml").write_bytes(b"\0")
    (folder / "Annotations").rename(folder / "annotations")
    assert [r.id for r in inspect(read_records(str(folder), "train"))] == ["b", "a"]
    assert ids(folder, "all") == ["a", "b"]


def test_splits(folder, tmp_path):
    (tmp_path / "c++.txt").write_text("b\n")
    assert ids(folder, "val+train+val") == ["b", "a"]
    assert ids(folder, tmp_path / "c++.txt") == ["b"]
    assert ids(folder, "2007/train") == ["a"]
    assert ids(folder, "none") == []


def test_a_devkit_its_parent_or_one_year(devkit):
    for source in (devkit, devkit.parent):
        assert ids(source, "2007/trainval+VOC2012/trainval") == ["a", "c"]
    assert ids(devkit / "VOC2007", "test") == ids(devkit / "VOC2007", "2007/test") == ["b"]


def test_what_is_missing_or_ambiguous_is_named(devkit, tmp_path):
    (tmp_path / "ids.txt").write_text("a\nzebra\n")
    for source, split, message in [
        (devkit, "trainval", "2007/trainval"),
        (devkit, "2012/test", "no split '2012/test'; it has 2007/test"),
        (devkit / "VOC2007", "2012/trainval", "no split '2012/trainval'"),
        (devkit, tmp_path / "ids.txt", "ids.txt: .* has no 'zebra'"),
        (devkit / "VOC2007/JPEGImages", "test", "no VOC XML, COCO JSON or YOLO labels"),
        (devkit / "nowhere", "test", "no such folder"),
    ]:
        with pytest.raises(InputError, match=message):
            ids(source, split)


def test_names_that_differ_in_case_are_one_class():
    classes = class_names([record([[0] * 4] * 4, ["dog", "Cat", "Dog", "dog"])])
    assert classes == ("Cat", "dog")
    assert labeller(classes)(["DOG", "cat", "cow"]).tolist() == [1, 0, -1]


def test_bccd(shared):
    records = read_records(str(shared / "bccd"), "trainval+test")
    assert (len(records), sum(len(r.boxes) for r in records)) == (364, 4888)
    assert class_names(records) == ("Platelets", "RBC", "WBC")
