"""Writing data sets as labelling tools do, and reading them back in a form that compares."""

import json
from io import BytesIO
from pathlib import Path
from zlib import crc32

import numpy as np
from PIL import Image

from jrcnn.data.inspection import inspect, problems_of
from jrcnn.data.sources import open_dataset
from tests.helpers import voc_xml

SIZE = HEIGHT, WIDTH = 40, 64
CLASSES = ["dog", "cat"]
# By a photo's number. In continuous pixels.
OBJECTS = {
    1: [("cat", [4, 5, 20, 25]), ("dog", [32, 10, 64, 40])],
    2: [("dog", [0, 0, 16, 10])],
    3: [("cat", [8, 20, 40, 30])],
}


def photo(seed, format="JPEG", size=SIZE, **options):
    pixels = np.random.default_rng(seed).integers(256, size=(*size, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file := BytesIO(), format, **options)
    return file.getvalue()


def xml(number, size=SIZE, filename=""):
    objects = [(name, np.add(box, [1, 1, 0, 0]), 0) for name, box in OBJECTS[number]]
    return voc_xml(objects, size).replace("<size>", f"<filename>{filename}</filename><size>")


def yolo(number):
    rows = []
    for name, box in OBJECTS[number]:
        first, second = np.reshape(box, (2, 2)) / [WIDTH, HEIGHT]
        rows.append(
            " ".join(map(str, [CLASSES.index(name), *(first + second) / 2, *second - first]))
        )
    return "\n".join(rows) + "\n"


def coco(names, ids=(1, 2), first_image_id=1):
    """`names` maps photos' numbers to file names."""
    image_ids = {number: first_image_id + number for number in names}
    return {
        "info": {},
        "images": [
            {"id": image_ids[n], "file_name": name, "height": HEIGHT, "width": WIDTH}
            for n, name in names.items()
        ],
        "annotations": [
            {
                "image_id": image_ids[n],
                "category_id": ids[CLASSES.index(name)],
                "bbox": [x1, y1, x2 - x1, y2 - y1],
            }
            for n in reversed(names)
            for name, (x1, y1, x2, y2) in OBJECTS[n]
        ],
        "categories": [{"id": i, "name": name} for i, name in zip(ids, CLASSES, strict=True)],
    }


def write(root, files):
    """An int stands for the photo of that number, and None for some other photo."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None or isinstance(content, int):
            content = photo(content or crc32(name.encode()))
        elif isinstance(content, dict | list):
            content = json.dumps(content)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def objects(record):
    return list(zip(record.names, record.boxes.round(4).tolist(), strict=True))


def numbers(records):
    """Each record's number, after checking that it joins that photo with that photo's boxes."""
    found = []
    for record in inspect(records):
        [number] = [n for n in OBJECTS if photo(n) == Path(record.image).read_bytes()]
        assert (objects(record), record.size) == (OBJECTS[number], SIZE)
        found.append(number)
    return sorted(found)


def read_all(source):
    """The usable records, and the files named for each kind of problem."""
    dataset = open_dataset(str(source))
    records, problems = inspect(dataset.read("all")), {}
    for problem in problems_of(records) + dataset.problems(records):
        problems.setdefault(problem.problem, []).append(problem.detail or problem.file)
    return [record for record in records if record.usable], problems
