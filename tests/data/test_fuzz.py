"""Damaged files give a result or a clear error. FUZZ_ROUNDS=20000 looks harder."""

import json
import os
import random
import re

import numpy as np
import pytest

from jrcnn import Config, DataConfig, InputError
from jrcnn.training.survey import survey
from tests.data.exports import write
from tests.data.test_layouts import WITH_SPLITS

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
TOKENS = [
    *[b"", b"0", b"-1", b"1e999", b"nan", b"1e30", b"9" * 5000, b"0.5", b"null", b"true", b"[]"],
    *[
        b"{}",
        b'""',
        b'"inf"',
        b'"\\u0000"',
        b'"\\ud800"',
        b'"' + b"x" * 300 + b'"',
        b'"/"',
        b"../..",
    ],
    *[b"\0", b"\xff", b"\n", b"<", b"&a;", b"*a", b"&a", b"!!python/object:x", b"~", b"~x", b": "],
    "٣".encode(),
    "²".encode(),
]


def damage(data, rng):
    pieces = re.findall(rb'"[^"]*"|[\w.]+|.', data, re.DOTALL)
    values = [i for i, piece in enumerate(pieces) if re.match(rb'["\w]', piece)]
    for _ in range(rng.choice([1, 1, 2, 4])):
        i = rng.choice(values) if rng.random() < 0.8 else rng.randrange(len(pieces))
        pieces[i] = rng.choice(TOKENS if rng.random() < 0.7 else pieces)
    return b"".join(pieces[: rng.randrange(len(pieces)) if rng.random() < 0.1 else None])


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize(
    "layout", ["VOC with masks", "CVAT COCO", "Ultralytics, lists", "CVAT YOLO"]
)
def test_a_result_or_a_clear_error(tmp_path, layout):
    write(tmp_path, WITH_SPLITS[layout])
    rng, outcomes = random.Random(0), set()
    files = sorted(path for path in tmp_path.rglob("*.*"))
    weights = [1 if path.suffix == ".jpg" else 4 for path in files]
    for path in rng.choices(files, weights, k=ROUNDS):
        clean = path.read_bytes()
        path.write_bytes(damage(clean, rng))
        try:
            found = survey(Config(DataConfig(str(tmp_path))))
        except InputError as error:
            assert str(tmp_path) in str(error)
        else:
            json.dumps(found, allow_nan=False)
            assert np.isfinite(list((found["box_sizes"] or {}).values())).all()
            outcomes.add(bool(found["problems"]))
        path.write_bytes(clean)
    assert outcomes == {False, True}
