import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_demo_learns_to_find_shapes_that_it_did_not_train_on(tmp_path):
    command = [sys.executable, ROOT / "main.py", f"--config={ROOT / 'configs/demo.py'}"]
    subprocess.run(command, cwd=tmp_path, check=True)
    last = json.loads((tmp_path / "runs/demo/metrics.jsonl").read_text().splitlines()[-1])
    assert last["map"] >= 0.8
    assert (tmp_path / "runs/demo/examples/test_0000.jpg").is_file()
