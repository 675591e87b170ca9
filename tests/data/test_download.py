import hashlib
import tarfile

import pytest

from jrcnn import InputError
from jrcnn.data import download
from tests.helpers import read_records, run_cli, serving, write_voc


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A loopback server with two small archives, behind a mirror that has none."""
    folder, archives = tmp_path / "served", {}
    folder.mkdir()
    for split in ("trainval", "test"):
        root = write_voc(tmp_path / split, {split: [("cat", (1, 1, 9, 9), 0)]}, {split: [split]})
        with tarfile.open(folder / f"{split}.tar", "w") as archive:
            archive.add(root, "VOCdevkit/VOC2007")
        digest = hashlib.sha256((folder / f"{split}.tar").read_bytes()).hexdigest()
        archives["2007", split] = download.Archive(f"{split}.tar", digest)

    with serving(folder, monkeypatch) as base:
        monkeypatch.setattr(download, "MIRRORS", (base + "/gone/{name}", base + "/{name}"))
        monkeypatch.setattr(download, "ARCHIVES", archives)
        monkeypatch.setenv("JRCNN_CACHE", str(tmp_path / "cache"))
        yield folder


def test_only_what_a_split_needs_is_downloaded_and_only_once(served, tmp_path):
    assert [r.id for r in read_records("download:voc", "2007/trainval")] == ["trainval"]
    assert not (tmp_path / "cache/voc/test.tar").exists()
    (served / "trainval.tar").unlink()
    assert [r.id for r in read_records("download:voc", "trainval+test")] == ["trainval", "test"]


def test_a_wrong_checksum_is_refused(served, tmp_path):
    (served / "test.tar").write_bytes((served / "trainval.tar").read_bytes())
    with pytest.raises(InputError, match=r"test\.tar \(wrong checksum\)"):
        read_records("download:voc", "test")
    assert not (tmp_path / "cache/voc/VOCdevkit").exists()


def test_offline_it_says_what_to_put_where_and_that_works(served, tmp_path, capsys):
    by_hand = served.rename(tmp_path / "by-hand")
    status, _, error = run_cli(capsys, "train", "--config=voc", f"--workdir={tmp_path / 'run'}")
    assert status == 1
    assert all(str(x) in error for x in ("/trainval.tar", "/test.tar", tmp_path / "cache/voc"))
    for archive in by_hand.iterdir():
        archive.rename(tmp_path / "cache/voc" / archive.name)
    assert len(read_records("download:voc", "trainval+test")) == 2
