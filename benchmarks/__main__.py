"""Times jrcnn and torchvision in alternation, on whichever device is present."""

import argparse
import json
import os
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import commands, readers
from benchmarks.cases import Case, peer_file, recipe_of
from benchmarks.models import OURS, PEER, compare_models
from benchmarks.report import Report
from benchmarks.timing import Contender, arena, call_apart

PARTS = ("ops", "train", "infer", "convolution", "commands", "readers")
CPU_SIZES = {
    "vgg16": ("333x500", "600x800", "800x600", "600x1000", "600x800x4"),
    "resnet50_fpn": ("480x640", "800x1066", "1200x800"),
}
GPU_SIZES = {"vgg16": ("600x800", "600x800x16"), "resnet50_fpn": ("800x1066x4",)}
LAYERS = {  # input shape, output channels, whether it trains
    "conv1_1": ((1, 600, 800, 3), 64, False),
    "conv1_2": ((1, 600, 800, 64), 64, False),
    "conv3_2": ((1, 150, 200, 256), 256, True),
    "conv5_2": ((1, 37, 50, 512), 512, True),
}


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add: Callable[..., Any] = parser.add_argument
    add("--only", nargs="+", choices=PARTS, help="default: five on a CPU, three on a GPU")
    add("--backbones", nargs="+", choices=CPU_SIZES, default=list(CPU_SIZES))
    add("--sizes", nargs="+", metavar="HxW[xBATCH]", help="smallest first")
    add("--rounds", type=int, default=3)
    add("--extras", nargs="+", choices=("compile", "onnx"), default=[], help="more peer settings")
    add("--model", type=Path, help="a VGG16 model.safetensors, instead of random weights")
    add("--photo", type=Path, help="a photo, instead of a generated picture")
    add("--voc", type=Path, help="a VOC year's folder, to time the input pipeline")
    add("--scoring", nargs=2, type=Path, metavar=("RESULTS", "DATA"), help="to time scoring")
    add("--json", type=Path, help="write every timing here")
    return parser.parse_args()


def main() -> None:
    flags = parse_flags()
    about = {"jrcnn": call_apart(OURS, "describe"), "peer": call_apart(PEER, "describe")}
    report = Report(about | {"cores": os.process_cpu_count()})
    on_cpu = about["jrcnn"].endswith("cpu")
    if on_cpu != about["peer"].endswith("cpu"):
        raise SystemExit(f"the two sides are on different devices: {about}")
    parts = flags.only or PARTS[: 5 if on_cpu else 3]
    if "ops" in parts:
        compare_ops(report, flags.rounds)
    if "convolution" in parts:
        compare_convolutions(report, flags.rounds)
    with TemporaryDirectory() as folder:
        weights = cache(partial(_write_weights, Path(folder), flags.model))
        for backbone, task in product(flags.backbones, ("train", "infer")):
            if task in parts:
                sizes = flags.sizes or (CPU_SIZES if on_cpu else GPU_SIZES)[backbone]
                cases = [_case(size, weights(backbone), flags.photo) for size in sizes]
                compare_models(
                    report, task, cases, rounds=flags.rounds, extras=flags.extras, on_cpu=on_cpu
                )
        if "commands" in parts:
            for backbone in flags.backbones:
                case = _case("600x800", weights(backbone), flags.photo)
                commands.compare_predict(report, case, flags.rounds)
            commands.time_help(report, flags.rounds)
        if "readers" in parts:
            readers.compare_readers(report, Path(folder), flags.rounds)
    if flags.voc:
        commands.time_pipeline(report, flags.voc, flags.rounds)
    if flags.scoring:
        commands.time_scoring(report, *flags.scoring, flags.rounds)
    print("", *(f"{k}: {v}" for k, v in report.about.items() if k.endswith(", ms")), sep="\n")
    if flags.json:
        flags.json.write_text(json.dumps(vars(report), indent=2))


def compare_ops(report: Report, rounds: int) -> None:
    with arena({"jrcnn": Contender(OURS, {}), "torchvision": Contender(PEER, {})}, rounds) as race:
        compare = partial(_compare_two, report, race)
        for count, keep in ((12000, 2000), (6000, 300)):
            compare(f"NMS {count} → {keep}, spread out", 20, "nms", count, keep, False)
            compare(f"NMS {count} → {keep}, clustered", 20, "nms", count, keep, True)
        for name in ("roi_pool", "roi_align"):
            compare(f"`{name}`, 300 boxes", 3, "roi", name, 300, False)
            compare(f"`{name}`, 128 boxes, with backward", 3, "roi", name, 128, True)


def compare_convolutions(report: Report, rounds: int) -> None:
    sides = {
        "jrcnn": Contender(OURS, {"plain": False}),
        "lax.conv": Contender(OURS, {"plain": True}),
    }
    with arena(sides, rounds) as race:
        compare = partial(_compare_two, report, race)
        for name, (shape, features, trains) in LAYERS.items():
            compare(name, 1, "convolution", shape, features, False)
            if trains:
                compare(f"{name}, with backward", 1, "convolution", shape, features, True)


def _compare_two(report: Report, race: Callable, work: str, target: float, *case: Any) -> None:
    ours, theirs = ({name: timing} for name, timing in race(*case).items())
    report.compare(work, ours, theirs, target)


def _write_weights(folder: Path, vgg16: Path | None, backbone: str) -> Path:
    """A model file, with the same weights for the peer beside it."""
    path = folder / f"{backbone}.safetensors"
    if backbone != "vgg16":
        call_apart(PEER, "write_random_resnet50", peer_file(path))
        call_apart(OURS, "convert_model", peer_file(path), path)
        return path
    if vgg16:
        path.symlink_to(vgg16.resolve())
    else:
        call_apart(OURS, "write_random_model", path)
    call_apart(PEER, "convert_model", path, peer_file(path), recipe_of(path))
    return path


def _case(size: str, weights: Path, photo: Path | None) -> Case:
    height, width, batch, *_ = *map(int, size.split("x")), 1
    return Case(height, width, batch, recipe_of(weights), weights, photo)


if __name__ == "__main__":
    main()
