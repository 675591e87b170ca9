import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.data.exports import coco, write
from tests.helpers import run_cli


def random_problem(seed):
    """Coarse boxes and scores, so that IoUs tie, and areas and IoUs fall on thresholds."""
    rng = np.random.default_rng(seed)
    image_ids, category_ids = rng.permutation(50)[:6].tolist(), [0, 3, 90, 91]
    unit = rng.choice([8, 16, 0.1 * 77])

    def placed(categories):
        box = (
            np.concatenate([rng.integers(0, 3, 2), rng.choice([2, 3, 4, 6, 8], 2)]) * unit
        ).round(2)
        ids = {"image_id": rng.choice(image_ids[1:]), "category_id": rng.choice(categories)}
        return {key: int(value) for key, value in ids.items()} | {"bbox": box.tolist()}

    truth = [placed(category_ids[:3]) for _ in range(rng.integers(3, 60))]
    for number, box in enumerate(truth, 1):
        area = box["bbox"][2] * box["bbox"][3] * rng.choice([1, 0.6])
        box.update(id=number, area=area, iscrowd=int(number > 1 and rng.random() < 0.15))
    count = rng.choice([5, 100, 2500])  # the last passes 100 for a photo and class
    found = [placed(category_ids) | {"score": rng.integers(30) / 30} for _ in range(count)]
    return {
        "info": {},
        "images": [{"id": i, "file_name": f"{i}.jpg"} for i in image_ids],
        "categories": [{"id": i, "name": f"class {i}"} for i in category_ids],
        "annotations": truth,
    }, found


def score(tmp_path, capsys, truth, found):
    write(tmp_path, {"truth.json": truth, "found.json": found})
    flags = f"--detections={tmp_path}/found.json", f"--data={tmp_path}/truth.json"
    return run_cli(capsys, "eval", *flags, "--metric=coco", "--json")


@pytest.mark.parametrize("seed", range(25))
def test_the_twelve_figures_are_pycocotools(tmp_path, capsys, seed):
    ours = json.loads(score(tmp_path, capsys, *random_problem(seed))[1])
    truth = COCO(tmp_path / "truth.json")
    theirs = COCOeval(truth, truth.loadRes(str(tmp_path / "found.json")), "bbox")
    for stage in (theirs.evaluate, theirs.accumulate, theirs.summarize):
        stage()
    assert list(ours["stats"].values()) == pytest.approx(theirs.stats.tolist(), abs=1e-12)
    assert ours["map"] == pytest.approx(theirs.stats[0], abs=1e-12)
    per_class = theirs.eval["precision"][..., 0, -1].mean((0, 1))
    expected = {
        f"class {i}": ap for i, ap in zip(theirs.params.catIds, per_class, strict=True) if ap >= 0
    }
    assert ours["per_class"] == pytest.approx(expected, abs=1e-12)


def test_no_results_score_zero(tmp_path, capsys):
    result = json.loads(score(tmp_path, capsys, coco({1: "a.jpg"}), [])[1])
    assert list(result["stats"].values()) == [0, 0, 0, 0, -1, -1, 0, 0, 0, 0, -1, -1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 9}, "no image_id 9"),
        ({"category_id": 0}, "no category_id 0"),
        ({"score": "nan"}, "not finite"),
        ({"bbox": [1, 2, 3]}, "$[0].bbox"),
    ],
)
def test_bad_results_get_one_clear_line(tmp_path, capsys, change, message):
    found = {"image_id": 2, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 1} | change
    status, _, error = score(tmp_path, capsys, coco({1: "a.jpg"}), [found])
    assert (status, error.count("\n")) == (1, 1) and "found.json" in error and message in error
