import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import jrcnn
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


def examples(language):
    pages = ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))
    text = "".join(page.read_text("utf-8") for page in pages)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_examples_in_the_docs(home, monkeypatch, capsys):
    """Every Python example, and every command that needs no data but the demo's."""
    monkeypatch.chdir(home)
    shutil.copy("runs/demo/examples/test_0000.jpg", "photo.jpg")
    [own_backbone] = [code for code in examples("python") if "jrcnn.Backbone(" in code]
    Path("mine.py").write_text(own_backbone, "utf-8")
    commands = re.findall(r"(?m)^jrcnn (.*(?:runs/demo|mine\.py).*)", "".join(examples("sh")))
    assert len(commands) >= 9
    for command in commands:
        status, _, error = run_cli(capsys, *shlex.split(command, comments=True))
        assert status == 0, f"{command}: {error}"

    names = {}
    for code in examples("python"):
        exec(code, names)
    assert len(names["found"].names) > 0
    assert_allclose(names["exported_boxes"], names["found"].boxes, atol=0.01)
    assert names["parts"].total > 0
    assert names["indices"][names["valid"]].tolist() == [0, 2]
    rows = [json.loads(line) for line in Path("runs/mine/metrics.jsonl").read_text().splitlines()]
    assert rows[-1]["val_loss"] < rows[0]["loss"]
    assert jrcnn.load("runs/mine", backbone=names["backbone"]).model.backbone.name == "mine"
