"""The rows for reading labels and for COCO's metrics, on generated files."""

import json
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np

from benchmarks.report import Report
from benchmarks.timing import Contender, Job, arena, call_apart

HERE = "benchmarks.readers"
TRAIN2017, VAL2017 = (118_000, 860_000), (5_000, 37_000)  # images and boxes
OUTLINE_POINTS = 24  # gives about the size of the real file, 450 MB
VOC_COUNTS = (5_000, 50_000)
VOC_OBJECT = (
    "<object><name>cat</name><pose>Left</pose><truncated>0</truncated><difficult>0</difficult>"
    "<bndbox><xmin>48</xmin><ymin>240</ymin><xmax>195</xmax><ymax>371</ymax></bndbox></object>"
)


def compare_readers(report: Report, folder: Path, rounds: int) -> None:
    sides = {name: Contender(HERE, {"peer": name != "jrcnn"}) for name in ("jrcnn", "pycocotools")}
    path = folder / "instances.json"
    for work, task, counts, points in [
        ("COCO file, 118,000 images, boxes only", "read_coco", TRAIN2017, 0),
        ("COCO file, 118,000 images, with outlines", "read_coco", TRAIN2017, OUTLINE_POINTS),
        ("COCO metrics, 5,000 images, 500,000 results", "score_coco", VAL2017, 0),
    ]:
        call_apart(HERE, "write_coco", path, *counts, points, task == "score_coco")
        with arena(sides, rounds) as race:
            ours, theirs = race(task, path).values()
        peaks = f"{ours.peak_bytes >> 20} : {theirs.peak_bytes >> 20}"
        report.compare(work, {"jrcnn": ours}, {"pycocotools": theirs}, 2, peak_MB=peaks)

    timings = []
    for count in VOC_COUNTS:
        write_voc(folder / str(count), count)
        with arena({"jrcnn": sides["jrcnn"]}, rounds) as race:
            timings.append(race("read_voc", folder / str(count))["jrcnn"])
    (few, many), (small, large) = VOC_COUNTS, timings
    report.limit(
        f"{many:,} VOC files",
        large,
        1.25 * small.median * many / few,  # linear, with a margin for noise
        peak_MB=large.peak_bytes >> 20,
        against=f"{few:,} files in {small.median * 1e3:.0f} ms and {small.peak_bytes >> 20} MB",
    )


def device_peak_bytes() -> None:
    return None


def read_coco(path: Path, peer: bool) -> Job:
    from pycocotools.coco import COCO

    from jrcnn.data.sources import open_dataset

    def read() -> object:
        with redirect_stdout(StringIO()):
            return COCO(path) if peer else open_dataset(str(path), with_photos=False).read("all")

    return read


def score_coco(path: Path, peer: bool) -> Job:
    from pycocotools.cocoeval import COCOeval

    from jrcnn.evaluation.results import score_results

    read, results = read_coco(path, peer), path.with_name("results.json")

    def score() -> None:
        with redirect_stdout(StringIO()):
            scorer = COCOeval(truth := read(), truth.loadRes(str(results)), "bbox")
            scorer.evaluate()
            scorer.accumulate()
            scorer.summarize()

    return score if peer else lambda: score_results(results, read(), "coco")


def read_voc(folder: Path, peer: bool) -> Job:
    from jrcnn.data.sources import open_dataset

    return lambda: open_dataset(str(folder)).read("all")


def write_coco(path: Path, images: int, boxes: int, points: int, with_results: bool) -> None:
    rng = np.random.default_rng(0)
    ids = np.stack([rng.integers(images, size=boxes), rng.integers(80, size=boxes)], 1)
    bboxes = rng.uniform(5, 300, (boxes, 4))
    outline = [rng.uniform(0, 600, 2 * points).round(2).tolist()] * bool(points)
    common = {"segmentation": outline, "iscrowd": 0}
    rows = enumerate(_placed(ids, bboxes), 1)
    contents = {
        "info": {},
        "images": [
            {"id": i, "file_name": f"{i:012}.jpg", "height": 480, "width": 640}
            for i in range(images)
        ],
        "annotations": [common | r | {"id": i, "area": r["bbox"][2] * 99} for i, r in rows],
        "categories": [{"id": i, "name": f"class {i}"} for i in range(80)],
    }
    path.write_text(json.dumps(contents))
    if with_results:  # around the true boxes, a third of them of the right class
        near = rng.integers(boxes, size=100 * images)
        ids, bboxes = ids[near], bboxes[near] * rng.normal(1, 0.1, (len(near), 4))
        ids[:, 1] = (ids[:, 1] + rng.integers(3, size=len(near))) % 80
        results = [row | {"score": rng.random()} for row in _placed(ids, bboxes)]
        path.with_name("results.json").write_text(json.dumps(results))


def write_voc(folder: Path, count: int) -> None:
    for name in ("Annotations", "JPEGImages"):
        (folder / name).mkdir(parents=True)
    size = "<size><width>500</width><height>375</height></size>"
    for i in range(count):
        (folder / f"Annotations/{i}.xml").write_text(
            f"<annotation>{size}{VOC_OBJECT * 3}</annotation>"
        )
        (folder / f"JPEGImages/{i}.jpg").touch()


def _placed(ids: np.ndarray, bboxes: np.ndarray) -> list[dict]:
    rows = zip(ids.tolist(), bboxes.round(2).tolist(), strict=True)
    return [{"image_id": i, "category_id": c, "bbox": bbox} for (i, c), bbox in rows]
