from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import jrcnn
from jrcnn.data.resizing import Resize
from jrcnn.evaluation.analysis import NOTHING, analyse, proposal_ranks
from jrcnn.evaluation.scores import Results, evaluate
from jrcnn.inference.model_file import TrainedModel, write_model
from jrcnn.padded import Boxes
from jrcnn.visualization.fates import STAGES, fates
from jrcnn.visualization.report import Scored, write_report
from tests.helpers import record, run_cli, tiny_model, tiny_params, write_voc

ODD = '<script>"&{{7*7}}'
A, B, C, D = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [60, 0, 70, 10]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.links = "", set(), []
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.text.split())
        assert "script" not in self.tags
        assert all(link.startswith(("#", "data:image/")) for link in self.links)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def prediction(*rows):
    boxes, scores, labels = (
        map(np.array, zip(*rows, strict=True)) if rows else np.zeros((3, 0), int)
    )
    return jrcnn.Prediction(
        boxes.reshape(-1, 4), scores, labels, tuple(("cat", ODD)[i] for i in labels)
    )


@pytest.fixture
def scored():
    pixels = np.zeros((10, 70, 3), np.uint8)
    records = [
        record([A, B, C, D], ["cat", "cat", ODD, ODD], [0, 0, 0, 1], pixels, id=f"{ODD}.jpg"),
        record([A], ["cat"], image=pixels),
    ]
    found = [
        prediction((A, 0.9, 0), (B, 0.8, 1), (D, 0.8, 1), (C, 0.6, 1), (A, 0.3, 0)),
        prediction((C, 0.7, 0), (B, 0.2, 0)),
    ]
    ranks = [proposal_ranks(r, np.array([B, [0, 0, 10, 6], A])) for r in records]
    results = Results(evaluate(records, found, ("cat", ODD)), ("cat", ODD), found, ranks)
    return Scored(records, results, "voc07")


def test_the_analysis_by_hand(scored):
    analysis = analyse(*scored[:2])
    assert_allclose(analysis.best, [0.6, 2 / 4, 2 / 4, 0.5])
    first, second = analysis.errors
    assert first.confusions == {(0, 0): 1, (1, 1): 1, (0, 1): 1}
    assert second.confusions == {(NOTHING, 0): 1, (0, NOTHING): 1}
    assert first.missed.tolist() == first.false.tolist() == [False, True, False, False]
    assert_allclose(analysis.curves[0][[0, 16, 17]], [1, 1, 0])
    assert scored.results.proposal_ranks[0].tolist() == [[2, 1, np.inf], [3, 1, np.inf]]


def test_the_report_stands_alone_and_names_stay_text(scored, tmp_path):
    rows = [{"step": i, "loss": 1 / i} for i in range(1, 5000)] + [{"step": 9, "map": 0.5}]
    write_report(tmp_path / "page.html", f"{ODD}\udcff", rows, scored)
    page = Page(tmp_path / "page.html")
    assert f"{ODD}.jpg" in page.text and f"{ODD} 0.80" in page.text and "image" in page.tags
    assert "0.6the score threshold with the best F1" in page.text
    assert (tmp_path / "page.html").stat().st_size < 50_000


def test_a_report_with_no_detection(scored, tmp_path):
    results = scored.results._replace(predictions=[prediction()] * 2, proposal_ranks=())
    write_report(tmp_path / "page.html", "", [], scored._replace(results=results))
    assert "3 of 3 missed" in Page(tmp_path / "page.html").text


@pytest.mark.parametrize("stage", range(len(STAGES) + 1))
def test_the_stage_that_lost_an_object_is_named(stage):
    def after(name):
        return Boxes(np.array([A if stage > STAGES.index(name) else B]), np.ones(1, bool))

    traced = SimpleNamespace(
        anchors=after("anchors"),
        moved=after("first regression"),
        candidates=after("best scored"),
        findings=SimpleNamespace(proposals=after("proposal NMS")),
        class_boxes=after("second regression").boxes[None],
        class_scores=np.array([[0.9 if stage > STAGES.index("class score") else 0.01]]),
    )
    found = prediction((after("final NMS").boxes[0], 0.9, 0))
    [fate] = fates(record([A, C], ["Cat", "cat"], [0, 1]), ("cat",), traced, found, 0.05)
    assert (fate.lost_at, fate.score) == ((None, 0.9) if stage == len(STAGES) else (stage, None))


def test_explain_counts_what_predict_finds(tmp_path, capsys):
    model = tiny_model(vote_iou=0.5)
    trained = TrainedModel(model.config, Resize(48, 80), ("cat", "犬", ODD), tiny_params(model))
    write_model(tmp_path / "model", trained)
    objects = [("cat", (5, 5, 30, 30), 0), ("&lt;i&gt;", (31, 9, 55, 35), 0)]
    data = write_voc(tmp_path / "data", {"a": objects, "b": []}, {})
    photo, output = data / "JPEGImages/a.jpg", tmp_path / "page.html"
    command = "explain", tmp_path / "model", photo, f"--output={output}"
    assert run_cli(capsys, *command, f"--annotation={data}", "--config=demo")[0] == 0

    page, [found] = Page(output), jrcnn.load(tmp_path / "model").predict([Image.open(photo).copy()])
    assert "54cells 108anchors 108best scored" in page.text  # 6x9 cells of two anchors
    assert f"{len(found.scores)}detections" in page.text and "random 64 anchors" in page.text
    assert "2 <i>" in page.text.replace("\xa0", " ") and "no class of this name" in page.text
    assert "0.5 or more (box voting)" in page.text and "times the proposal's" not in page.text

    before = photo.read_bytes()
    status, _, error = run_cli(capsys, *command[:3], f"--output={photo}")
    assert (status, photo.read_bytes()) == (1, before) and "overwritten" in error
    status, _, error = run_cli(capsys, *command, f"--annotation={data / 'Annotations/b.xml'}")
    assert status == 1 and "0 photos named a" in error
