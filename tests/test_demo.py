import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import run_cli

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A directory where the demo has run."""
    home = tmp_path_factory.mktemp("home")
    command = [sys.executable, ROOT / "main.py", f"--config={ROOT / 'configs/demo.py'}"]
    subprocess.run(command, cwd=home, check=True)
    return home


def test_the_demo_learns_to_find_shapes_that_it_did_not_train_on(home, capsys):
    last = json.loads((home / "runs/demo/metrics.jsonl").read_text().splitlines()[-1])
    assert last["map"] >= 0.8
    for precision in ("float32", "bfloat16", "int8"):
        out = run_cli(capsys, "eval", home / "runs/demo", "--json", f"--precision={precision}")[1]
        assert json.loads(out)["map"] == pytest.approx(last["map"], abs=0.02)


def test_the_python_examples_in_the_docs(home, monkeypatch):
    monkeypatch.chdir(home)
    shutil.copy("runs/demo/examples/test_0000.jpg", "photo.jpg")
    names = {}
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))):
        for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            exec(code, names)
    assert len(names["found"].names) > 0
    assert names["parts"].total > 0
    assert names["indices"][names["valid"]].tolist() == [0, 2]
