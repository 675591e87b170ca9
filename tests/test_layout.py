import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = "cli training inference visualization model evaluation data networks ops".split()  # noqa: SIM905


def test_imports_run_one_way():
    for i, layer in enumerate(LAYERS):
        for path in (ROOT / "jrcnn" / layer).rglob("*.py"):
            imported = re.findall(
                r"(?:from|import) jrcnn(?:\.| import )(\w+)", path.read_text("utf-8")
            )
            assert not set(imported) & set(LAYERS[:i]), path


def test_the_docs_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, part in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if part:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                assert part in [re.sub(r"[^\w ]", "", t).replace(" ", "-") for t in titles], page
