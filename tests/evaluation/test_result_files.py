import json
import tarfile

import pytest

from tests.helpers import run_cli, write_voc


@pytest.fixture
def score(tmp_path, capsys):
    objects = [("dog", (1, 1, 2, 2), 0), ("hot_dog", (21, 1, 30, 10), 0), ("cat", (1, 1, 9, 9), 0)]
    data = write_voc(tmp_path / "data", {"my photo": objects}, {"test": ["my photo"]})

    def run(files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        return run_cli(capsys, "eval", f"--detections={tmp_path}", f"--data={data}", "--json")

    return run


def test_the_stored_aps_of_a_real_detector(shared, tmp_path, capsys):
    with tarfile.open(shared / "scoring/voc2007-test.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    flags = f"--detections={tmp_path}/voc2007-test-detections", f"--data={tmp_path}/voc2007-test"
    result = json.loads(run_cli(capsys, "eval", *flags, "--json")[1])
    expected = json.loads((shared / "scoring/voc2007-test-expected-ap.json").read_text())
    assert len(expected) == 19
    assert result["per_class"] == pytest.approx(expected, abs=1e-6)
    assert result["not_scored"] == ["person"]


def test_result_files_as_people_save_them(score):
    dog = b"\xef\xbb\xbfmy photo\t0.9  1.0 1 2 2e0 \r\n\r\n"
    status, out, _ = score({"comp4_det_test_DOG.TXT": dog, "comp4_det_test_hot_dog.txt": b""})
    result = json.loads(out)
    assert (status, result["map"], result["per_class"]) == (0, 0.5, {"dog": 1, "hot_dog": 0})
    assert result["not_scored"] == ["cat"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"dog.txt": b"\nmy photo 0,9 1 1 2 2"}, "dog.txt, line 2: expected"),
        ({"dog.txt": b"my photo nan 1 1 2 2"}, "dog.txt, line 1: expected"),
        ({"dog.txt": b"other 0.9 1 1 2 2"}, "'other' is not in the split"),
        ({"dog.txt": "my photo".encode("utf-16")}, "dog.txt: not UTF-8"),
        ({"a_dog.txt": b"", "b_dog.txt": b""}, "both hold dog"),
        ({"notes.txt": b""}, "no result file"),
    ],
)
def test_bad_result_files_get_one_clear_line(score, files, message):
    status, out, error = score(files)
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert message in error
