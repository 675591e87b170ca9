import numpy as np
import pytest
import tensorflow_datasets as tfds

from jrcnn import InputError
from jrcnn.data.inspection import inspect
from jrcnn.data.photos import load_record_photo
from tests.helpers import read_records, write_voc

PHOTOS = {
    "a": [("dog", (1, 7, 31, 23), 0), ("cat", (11, 13, 59, 37), 1)],
    "b": [],
    "c": [("cat", (2.5, 3, 17, 19), 0)],
}


def prepare_like_the_voc_builder(native, data_dir):
    """TFDS's own builder needs TensorFlow. This writes its features with TFDS's own writer."""
    objects = {
        "label": tfds.features.ClassLabel(names=["cat", "dog"]),
        "bbox": tfds.features.BBoxFeature(),
        "is_difficult": np.bool_,
    }
    features = {
        "image": tfds.features.Image(),
        "image/filename": tfds.features.Text(),
        "objects": tfds.features.Sequence(objects),
    }

    def example(image_id):
        return {
            "image": str(native / f"JPEGImages/{image_id}.jpg"),
            "image/filename": f"{image_id}.jpg",
            "objects": [
                {
                    "label": name,
                    "bbox": tfds.features.BBox(y1 / 40, x1 / 60, y2 / 40, x2 / 60),
                    "is_difficult": bool(difficult),
                }
                for name, (x1, y1, x2, y2), difficult in PHOTOS[image_id]
            ],
        }

    class Voc(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("5.0.0")
        BUILDER_CONFIGS = (tfds.core.BuilderConfig(name="2007"),)

        def _info(self):
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, dl_manager):
            return {
                "train": self._generate_examples("ab"),
                "validation": self._generate_examples("c"),
            }

        def _generate_examples(self, ids):
            return ((i, example(i)) for i in ids)

    builder = Voc(data_dir=data_dir, file_format="array_record")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    return builder


def test_prepared_data_gives_the_native_readers_records(tmp_path, monkeypatch):
    native = write_voc(tmp_path / "native", PHOTOS, {"trainval": "abc"})
    prepared = prepare_like_the_voc_builder(native, tmp_path / "tfds").data_dir
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    expected = read_records(str(native), "trainval")
    for source in ("tfds:voc/2007", "tfds:voc", str(prepared)):
        found = inspect(read_records(source, "2007/trainval"))
        for a, b in zip(found, expected, strict=True):
            assert (a.id, a.names, a.size) == (b.id, b.names, b.size)
            assert a.boxes.tolist() == b.boxes.tolist()
            assert a.difficult.tolist() == b.difficult.tolist()
            assert load_record_photo(a).tobytes() == load_record_photo(b).tobytes()
    for split in ("test", "2012/train"):
        with pytest.raises(InputError, match=f"no split '{split}'"):
            read_records("tfds:voc/2007", split)


def test_unprepared_and_without_tensorflow_it_says_how_to_prepare(tmp_path, monkeypatch):
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))
    monkeypatch.setattr("jrcnn.data.tfds.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"(?s)not prepared.*tfds.data_source\('voc/2007'\)"):
        read_records("tfds:voc/2007", "test")
