"""Small models and data sets that tests build for themselves."""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import jax
import numpy as np
from PIL import Image

import jrcnn
from jrcnn.cli import main
from jrcnn.data.records import Record
from jrcnn.data.sources import open_dataset

DEMO = jrcnn.load_config("demo")


def tiny_model(**settings):
    return jrcnn.FasterRCNN(replace(DEMO.model, **settings), num_classes=3)


def tiny_params(model):
    """Random weights, with biases, so that unmasked padding would not stay zero."""
    params = jrcnn.init_params(model, jax.random.key(0), pretrained="none")
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda x: np.asarray(x) + rng.normal(0, 0.02, x.shape).astype("f"), params)


def random_batch(sizes, canvas, counts, seed=0):
    rng = np.random.default_rng(seed)
    corner = rng.uniform(0, 15, (len(sizes), 3, 2))
    boxes = np.concatenate([corner, corner + rng.uniform(12, 24, corner.shape)], -1)
    labels = rng.integers(3, size=(len(sizes), 3), dtype=np.int32)
    truth = jrcnn.GroundTruth(np.float32(boxes), labels, np.arange(3) < np.array(counts)[:, None])
    images = rng.integers(256, size=(len(sizes), *canvas, 3), dtype=np.uint8)
    return jrcnn.Batch(images, np.array(sizes, np.int32), truth)


def assert_trees_close(a, b, tolerance):
    """Each leaf agrees to `tolerance` of its largest entry."""
    for (path, x), y in zip(jax.tree.leaves_with_path(a), jax.tree.leaves(b), strict=True):
        x, y = np.asarray(x, float), np.asarray(y, float)
        atol = tolerance * abs(y).max(initial=0)
        np.testing.assert_allclose(x, y, rtol=0, atol=atol, equal_nan=False, err_msg=str(path))


def record(boxes, names, difficult=None, image=None, size=None, id="photo"):
    difficult = np.array(difficult or [False] * len(names), bool)
    boxes = np.array(boxes, float).reshape(-1, 4)
    return Record(id, lambda: image, size, boxes, tuple(names), difficult)


def read_records(source, split):
    return open_dataset(str(source)).read(str(split))


def voc_xml(objects, size=(40, 60)):
    """`objects` are (name, (xmin, ymin, xmax, ymax), difficult)."""
    lines = [f"<size><width>{size[1]}</width><height>{size[0]}</height></size>"]
    for name, box, difficult in objects:
        tags = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        corners = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
        lines.append(
            f"<object><name>{name}</name><difficult>{difficult}</difficult>"
            f"<bndbox>{corners}</bndbox></object>"
        )
    return "\n".join(["<annotation>", *lines, "</annotation>\n"])


def write_voc(folder, photos, splits, size=(40, 60)):
    """`photos` maps ids to objects, and `splits` maps names to ids."""
    for name in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (folder / name).mkdir(parents=True)
    rng = np.random.default_rng(0)
    for image_id, objects in photos.items():
        (folder / f"Annotations/{image_id}.xml").write_text(voc_xml(objects, size), "utf-8")
        pixels = rng.integers(256, size=(*size, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"JPEGImages/{image_id}.jpg")
    for name, ids in splits.items():
        (folder / f"ImageSets/Main/{name}.txt").write_text("".join(f"{i}\n" for i in ids), "utf-8")
    return folder


def run_cli(capsys, *args):
    """The exit status, standard output and standard error of `jrcnn ARGS`."""
    try:
        status = main(list(map(str, args)))
    except SystemExit as stop:
        status = stop.code
    return status, *capsys.readouterr()


@contextmanager
def serving(folder, monkeypatch):
    """Yields the address of a loopback server for `folder`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
