from dataclasses import replace

import pytest

import jrcnn
from tests.helpers import DEMO, write_voc
from tests.training.runs import OBJECTS


@pytest.fixture(scope="package")
def config(tmp_path_factory):
    photos = {name: OBJECTS[: i % 3] for i, name in enumerate("abcdefghijk")}
    splits = {"trainval": "abcdef", "test": "ghijk"}
    data = write_voc(tmp_path_factory.mktemp("data"), photos, splits)
    return jrcnn.Config(
        jrcnn.DataConfig(str(data), train_split="trainval", val_split="test", short_side=40),
        replace(DEMO.model, score_threshold=0),
        replace(DEMO.train, steps=7, batch_size=4, log_every=2, eval_every=4, checkpoint_every=2),
    )
