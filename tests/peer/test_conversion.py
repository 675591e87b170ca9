"""torchvision's detectors, briefly trained here, beside their converted forms.

PARITY_SIDE=800 runs them at torchvision's own size.
"""

import hashlib
import json
import os
import re
from collections import OrderedDict

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import jrcnn
from jrcnn.data.resizing import Resize
from jrcnn.data.sources import open_dataset
from jrcnn.inference import published
from jrcnn.inference.model_file import read_model
from tests.helpers import assert_trees_close, run_cli, serving, write_voc

pytestmark = pytest.mark.peer
torch = pytest.importorskip("torch")
detection = pytest.importorskip("torchvision.models.detection")

SIDE = int(os.environ.get("PARITY_SIDE", 256))
V1, V2 = published.PUBLISHED


def build(name, **options):
    torch.manual_seed(0)
    return getattr(detection, name.removeprefix("torchvision/"))(weights_backbone=None, **options)


def as_tensor(photo):
    return torch.tensor(np.array(photo)).permute(2, 0, 1) / 255


def briefly_trained(name, records):
    timm = pytest.importorskip("timm")
    quick = {"min_size": 160, "box_batch_size_per_image": 32, "rpn_post_nms_top_n_train": 200}
    peer = build(name, num_classes=91, **quick)
    imagenet = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=0)
    peer.backbone.body.load_state_dict(imagenet.state_dict())
    peer.backbone.body.eval().requires_grad_(False)
    optimizer = torch.optim.Adam(peer.parameters(), 2e-4, fused=True)
    names = sorted({name for record in records for name in record.names})
    for record in records:
        labels = torch.tensor([names.index(name) + 1 for name in record.names])
        truth = {"boxes": torch.tensor(record.boxes).float(), "labels": labels}
        sum(peer([as_tensor(Image.open(record.image))], [truth]).values()).backward()
        optimizer.step()
        optimizer.zero_grad()
    return peer.state_dict()


@pytest.mark.parametrize("name", [V1, V2])
def test_converted_models_give_torchvisions_detections(name, shared, tmp_path, capsys):
    records = open_dataset(str(shared / "exports/voc"), str(shared / "exports/images")).read("all")
    sides = {"min_size": SIDE, "max_size": SIDE * 1333 // 800}
    peer = build(name, num_classes=91, **sides).eval()
    peer.load_state_dict(briefly_trained(name, records[:60]))
    torch.save(peer.state_dict(), tmp_path / "peer.pth")
    flags = f"--short-side={sides['min_size']}", f"--long-side={sides['max_size']}"
    assert (
        run_cli(capsys, "convert", tmp_path / "peer.pth", f"--output={tmp_path}/m", *flags)[0] == 0
    )

    photos = [Image.open(r.image).convert("RGB") for r in {r.size: r for r in records}.values()][
        :20
    ]
    assert len(photos) == 20 and {p.width > p.height for p in photos} == {True, False}
    matched, count = [0, 0], [0, 0]
    for photo, ours in zip(photos, jrcnn.load(tmp_path / "m").predict(photos), strict=True):
        with torch.no_grad():
            theirs = {key: x.numpy() for key, x in peer([as_tensor(photo)])[0].items()}
        same = (
            (ours.labels[:, None] + 1 == theirs["labels"])
            & (abs(ours.scores[:, None] - theirs["scores"]) <= 1e-3)
            & (abs(ours.boxes[:, None] - theirs["boxes"]).max(-1, initial=0) <= 0.1)
        )
        for side, scores in enumerate((theirs["scores"], ours.scores)):
            matched[side] += int(same.any(side)[scores > 0.1].sum())
            count[side] += int((scores > 0.1).sum())
    print(f"{name}: {matched} of {count} matched (torchvision's, ours)")
    assert min(count) >= 100 and (np.divide(matched, count) >= 0.99).all()


@pytest.mark.parametrize("size", [(37, 61), (500, 333), (1500, 2300), (100, 1000)])
def test_resizing_equals_torchvisions(size):
    pixels = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    transform = detection.transform.GeneralizedRCNNTransform(800, 1333, [0] * 3, [1] * 3).eval()
    expected = transform.resize(as_tensor(pixels))[0].permute(1, 2, 0) * 255
    assert_allclose(
        Resize(800, 1333, "torchvision").apply(Image.fromarray(pixels)), expected, atol=0.1
    )


def test_the_published_names_are_torchvisions():
    theirs = detection.FasterRCNN_ResNet50_FPN_Weights, detection.FasterRCNN_ResNet50_FPN_V2_Weights
    for ours, weights in zip(published.PUBLISHED.values(), theirs, strict=True):
        assert published.BASE_URL + ours.file == weights.COCO_V1.url
        assert ours.file.endswith(f"-{ours.sha256[:8]}.pth")
        names = [re.sub(r"unused \d+", "N/A", name) for name in published.COCO_CLASSES]
        assert names == weights.COCO_V1.meta["categories"][1:]


@pytest.fixture(scope="module")
def state():
    state = build(V1, num_classes=91).state_dict()
    return OrderedDict((k, x * 0.2 if k.endswith("bn3.weight") else x) for k, x in state.items())


def test_a_published_model_is_fetched_checked_cached_and_fine_tuned(
    state, tmp_path, monkeypatch, capsys
):
    file = tmp_path / "served" / published.PUBLISHED[V1].file
    file.parent.mkdir()
    torch.save(state | {"backbone.body.bn1.running_var": torch.full((64,), 1e-5)}, file)
    monkeypatch.setenv("JRCNN_CACHE", str(tmp_path / "cache"))
    data = write_voc(tmp_path / "data", {"a": [("Dog", (5, 5, 30, 30), 0)]}, {})
    with serving(file.parent, monkeypatch) as base:
        monkeypatch.setattr(published, "BASE_URL", f"{base}/")
        with pytest.raises(jrcnn.InputError, match=r"wrong checksum.*cache/models"):
            jrcnn.load(V1)
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        monkeypatch.setitem(
            published.PUBLISHED, V1, published.PUBLISHED[V1]._replace(sha256=digest)
        )
        status, out, _ = run_cli(capsys, "predict", V1, data / "JPEGImages", "--json")
    assert status == 0 and json.loads(out)["image"].endswith("a.jpg")

    cached = read_model(published.locate(V1))  # the server is gone
    assert_allclose(cached.params["trunk"]["body"]["stem"]["norm_scale"], 1e5**0.5, rtol=1e-5)
    assert run_cli(capsys, "convert", file, f"--output={tmp_path}/copy")[0] == 0
    assert read_model(tmp_path / "copy")[:3] == cached[:3]
    assert_trees_close(read_model(tmp_path / "copy").params, cached.params, 0)

    short = "train.steps=1", "train.learning_rate=0", "data.short_side=64", "data.val_split=none"
    flags = [f"--config.{flag}" for flag in short] + [f"--workdir={tmp_path}/run"]
    assert run_cli(capsys, "train", f"--data={data}", f"--init={V1}", *flags)[0] == 0
    tuned = read_model(tmp_path / "run")
    assert (tuned.config.backbone, tuned.config.geometry) == ("resnet50_fpn", "torchvision")
    assert_trees_close(tuned.params["trunk"], cached.params["trunk"], 0)
    old, new = (model.params["predictor"]["classes"]["kernel"] for model in (cached, tuned))
    assert_trees_close(new[:, 1], old[:, 18], 0)  # COCO's dog


def test_checkpoints_as_people_save_them(state, tmp_path, capsys):
    def old_name(key):
        return re.sub(r"(_blocks\.\d)\.0", r"\1", key).replace("head.conv.0.0", "head.conv")

    files = {
        "plain": state,
        "old": {old_name(key): x for key, x in state.items()},
        "wrapped": {"epoch": 3, "model": {f"module.{key}": x for key, x in state.items()}},
    }
    (tmp_path / "names").write_text("\ufeff" + "".join(f"n{i}\r\n\r\n" for i in range(90)), "utf-8")
    for name, content in files.items():
        torch.save(content, tmp_path / "peer.pth")
        flags = f"--output={tmp_path / name}", f"--classes={tmp_path / 'names'}"
        assert run_cli(capsys, "convert", tmp_path / "peer.pth", *flags)[0] == 0
        assert (tmp_path / name).read_bytes() == (tmp_path / "plain").read_bytes()
    assert read_model(tmp_path / "plain").classes[:2] == ("n0", "n1")


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_wrong_checkpoints_are_named_and_run_no_code(state, tmp_path, capsys):
    (tmp_path / "names").write_text("background\ncat\n")
    for content, flags, message in [
        ({"model": Touch(tmp_path / "ran")}, [], "might run code"),
        ([1, 2], [], "not the expected layers"),
        ({k: x for k, x in state.items() if "layer3.5" not in k}, [], "layer3_5"),
        (state, [f"--classes={tmp_path / 'names'}"], "90 classes"),
    ]:
        torch.save(content, tmp_path / "odd.pth")
        status, _, error = run_cli(
            capsys, "convert", tmp_path / "odd.pth", f"--output={tmp_path / 'm'}", *flags
        )
        assert status == 1 and "odd.pth" in error and message in error
    assert {path.name for path in tmp_path.iterdir()} == {"names", "odd.pth"}
