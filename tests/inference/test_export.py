import json
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jrcnn
from tests.helpers import run_cli

RUN_ALONE = """
import sys
sys.modules.update(jrcnn=None, flax=None)
import jax, numpy as np
program = jax.export.deserialize(bytearray(open("model.jax", "rb").read()))
for name in sys.argv[1:]:
    np.savez(name + "-found", **program.call(*np.load(name + ".npz").values()))
"""


@pytest.mark.slow
def test_the_file_runs_with_jax_alone_and_finds_the_same(model_file, tmp_path, capsys):
    assert run_cli(capsys, "export", model_file, f"--output={tmp_path}/model.jax")[0] == 0
    about = json.loads((tmp_path / "model.jax.json").read_text("utf-8"))
    assert about["classes"] == ["cat", "犬", "<b>"] and about["images"]["shape"] == [1, 80, 80, 3]
    program = jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes()))
    assert program.platforms == ("cpu", "cuda", "tpu")

    rng, sizes = np.random.default_rng(0), {"wide": (48, 71), "tall": (80, 40), "large": (60, 60)}
    images = rng.integers(256, size=(1, 80, 80, 3), dtype=np.uint8)
    for name, size in sizes.items():
        np.savez(tmp_path / name, images, np.int32([size]))
    subprocess.run([sys.executable, "-c", RUN_ALONE, *sizes], cwd=tmp_path, check=True)
    found = {}
    for name in sizes:
        with np.load(tmp_path / f"{name}-found.npz") as file:
            found[name] = dict(file)
    assert np.isnan(found.pop("large")["scores"]).all()
    detector = jrcnn.load(model_file)
    for name, theirs in found.items():
        ours = detector.infer(detector.params, images, np.int32([sizes[name]]))
        assert ours.valid.sum() > 5
        assert_array_equal([theirs["labels"], theirs["valid"]], [ours.labels, ours.valid])
        assert_allclose(theirs["scores"], ours.scores, atol=1e-5)
        assert_allclose(theirs["boxes"], ours.boxes, atol=1e-2)


def test_it_replaces_nothing_and_names_a_wrong_flag(model_file, tmp_path, capsys):
    for flags, message in [
        ([f"--output={model_file}"], "exists"),
        ([f"--output={tmp_path}/new", "--canvas=600"], "608x800"),
    ]:
        status, _, error = run_cli(capsys, "export", model_file, *flags)
        assert status == 1 and message in error
