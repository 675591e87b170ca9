import jax
import numpy as np

from jrcnn.inference.trace_cache import cached_jit


def test_a_program_is_traced_once_for_each_name_shape_and_setting(tmp_path, monkeypatch):
    monkeypatch.setenv("JRCNN_CACHE", str(tmp_path))
    traced = []

    def run(factor, length):
        def scale(inputs):
            traced.append((factor, length))
            return [inputs["x"] * factor]

        return cached_jit(scale, f"times {factor}")({"x": np.ones(length, np.float32)})[0].tolist()

    assert [run(2, 1), run(2, 1), run(3, 1), run(2, 2)] == [[2], [2], [3], [2, 2]]
    assert traced == [(2, 1), (3, 1), (2, 2)]
    with jax.default_matmul_precision("bfloat16"):
        run(2, 1)
    monkeypatch.setattr("jrcnn.inference.trace_cache._code_digest", lambda: "edited")
    run(2, 1)
    assert len(traced) == len(list((tmp_path / "traced").iterdir())) == 5

    monkeypatch.setenv("JRCNN_CACHE", str(next((tmp_path / "traced").iterdir())))  # not a folder
    assert run(2, 1) == [2]
