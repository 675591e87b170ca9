"""torchvision's side of each task, at its best settings."""

from functools import cache, partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import safetensors.torch
import torch
import torchvision
from PIL import Image
from safetensors.numpy import load_file

from benchmarks.cases import Case, peer_file, roi_inputs, scored_boxes
from benchmarks.peer import build_peer, peer_state, resnet50_peer
from benchmarks.timing import Job
from jrcnn.config import Config

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.benchmark = True
torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")  # TF32, as in JAX


def describe() -> str:
    return f"torch {torch.__version__}, torchvision {torchvision.__version__} on {DEVICE}"


def precisions() -> list[str]:
    """Without the instructions for it, PyTorch's bfloat16 step takes minutes."""
    has_bfloat16 = DEVICE == "cuda" or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return ["float32", "bfloat16"] if has_bfloat16 else ["float32"]


def device_peak_bytes() -> int | None:
    return torch.cuda.max_memory_allocated() if DEVICE == "cuda" else None


def convert_model(source: Path, target: Path, config: Config) -> None:
    weights = load_file(source)
    with torch.device("meta"):
        peer = build_peer(config, len(weights["predictor/classes/bias"]) - 1)
    safetensors.torch.save_file(peer_state(peer, weights), target)


def write_random_resnet50(path: Path) -> None:
    torch.manual_seed(0)
    state = resnet50_peer(90).state_dict()
    for name in (name for name in state if name.endswith("bn3.weight")):
        state[name] *= 0.2  # or the sums of 16 blocks would explode
    safetensors.torch.save_file(state, path)


@cache
def load_peer(weights: Path, config: Config, compiled: bool = False) -> torch.nn.Module:
    state = safetensors.torch.load_file(weights, DEVICE)
    with torch.device("meta"):  # no time is spent on random weights
        peer = build_peer(config, len(state["roi_heads.box_predictor.cls_score.bias"]) - 1)
    peer.load_state_dict(state, assign=True)
    anchors = peer.rpn.anchor_generator
    peer.rpn.anchor_generator = type(anchors)(anchors.sizes, anchors.aspect_ratios)
    peer.to(memory_format=torch.channels_last)
    if compiled:  # the rest has shapes that follow the data
        for part in (peer.backbone, peer.rpn.head, peer.roi_heads.box_head):
            part.compile()
    return peer


def train(case: Case, precision: str, compiled: bool = False) -> Job:
    peer = _sized_peer(case, compiled).train()
    optimizer = _optimizer(peer)
    pixels, boxes = torch.tensor(case.pixels()), torch.tensor(case.boxes())

    def step() -> None:
        images = [pixels.to(DEVICE).permute(2, 0, 1) / 255 for _ in range(case.batch)]
        truth = {
            "boxes": boxes.to(DEVICE),
            "labels": torch.ones(3, dtype=torch.long, device=DEVICE),
        }
        with _autocast(precision):
            loss = sum(peer(images, [truth] * case.batch).values())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        _wait()

    return step


def infer(case: Case, precision: str, compiled: bool = False) -> Job:
    torch._inductor.config.freezing = True
    peer, jpeg = _sized_peer(case, compiled).eval(), case.jpeg()

    def run() -> list:
        with torch.inference_mode(), _autocast(precision):
            found = peer([decode(BytesIO(jpeg)) for _ in range(case.batch)])
        return [{name: x.cpu() for name, x in image.items()} for image in found]

    return (
        partial(_infer_onnx, _onnx_session(peer, jpeg), case, jpeg) if precision == "onnx" else run
    )


def decode(photo: BytesIO | Path) -> torch.Tensor:
    pixels = torch.from_numpy(np.array(Image.open(photo).convert("RGB")))
    return pixels.to(DEVICE).permute(2, 0, 1) / 255


def nms(count: int, keep: int, clustered: bool) -> Job:
    inputs = [torch.tensor(x, device=DEVICE) for x in scored_boxes(count, clustered)]
    return lambda: _wait(torchvision.ops.nms(*inputs, 0.7)[:keep])


def roi(name: str, count: int, backward: bool) -> Job:
    features, boxes, gradient = (torch.tensor(x, device=DEVICE) for x in roi_inputs(count))
    features = features.permute(2, 0, 1)[None].contiguous().requires_grad_(backward)
    gradient = gradient.permute(0, 3, 1, 2).contiguous()  # its kernels are written for this order
    options = {"sampling_ratio": 2, "aligned": True} if name == "roi_align" else {}
    pool = partial(getattr(torchvision.ops, name), features, [boxes], 7, 1 / 16, **options)
    return lambda: _wait(torch.autograd.grad(pool(), features, gradient) if backward else pool())


def _sized_peer(case: Case, compiled: bool) -> torch.nn.Module:
    peer = load_peer(peer_file(case.weights), case.recipe, compiled)
    data = case.config.data
    peer.transform.min_size, peer.transform.max_size = (data.short_side,), data.long_side
    return peer


@cache
def _optimizer(peer: torch.nn.Module) -> torch.optim.Optimizer:
    trainable = [p for p in peer.parameters() if p.requires_grad]
    return torch.optim.SGD(trainable, 1e-6, momentum=0.9, weight_decay=5e-4, fused=True)


def _onnx_session(peer: torch.nn.Module, jpeg: bytes) -> Any:
    import onnxruntime

    with TemporaryDirectory() as folder:
        path = f"{folder}/peer.onnx"
        torch.onnx.export(
            peer, ([decode(BytesIO(jpeg))],), path, input_names=["image"], dynamo=False
        )
        return onnxruntime.InferenceSession(path)


def _infer_onnx(session: Any, case: Case, jpeg: bytes) -> list:
    photos = (decode(BytesIO(jpeg)).cpu().numpy() for _ in range(case.batch))
    return [session.run(None, {"image": photo}) for photo in photos]


def _autocast(precision: str) -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=precision == "bfloat16")


def _wait(result: Any = None) -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
