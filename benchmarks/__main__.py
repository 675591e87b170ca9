"""Times jrcnn and torchvision in alternation, on whichever device is present."""

import argparse
import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import commands, readers
from benchmarks.cases import Case, recipe_of
from benchmarks.models import OURS, PEER, compare_models
from benchmarks.report import Report
from benchmarks.timing import Contender, arena, call_apart

PARTS = ("ops", "train", "infer", "convolution", "commands", "readers")
CPU_SIZES = ("333x500", "600x800", "800x600", "600x1000", "600x800x4")
LAYERS = {  # input shape, output channels, whether it trains
    "conv1_1": ((1, 600, 800, 3), 64, False),
    "conv1_2": ((1, 600, 800, 64), 64, False),
    "conv3_2": ((1, 150, 200, 256), 256, True),
    "conv5_2": ((1, 37, 50, 512), 512, True),
}
GPU_SIZES = ("600x800", "600x800x16")


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add: Callable[..., Any] = parser.add_argument
    add("--only", nargs="+", choices=PARTS, help="default: five on a CPU, three on a GPU")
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
    report, on_cpu = Report(about | {"cores": os.cpu_count()}), about["jrcnn"].endswith("cpu")
    if on_cpu != about["peer"].endswith("cpu"):
        raise SystemExit(f"the two sides are on different devices: {about}")
    parts = flags.only or PARTS[: 5 if on_cpu else 3]
    if "ops" in parts:
        compare_ops(report, flags.rounds)
    if "convolution" in parts:
        compare_convolutions(report, flags.rounds)
    with TemporaryDirectory() as folder:
        weights = Path(folder, "model.safetensors")
        if set(parts) - {"ops", "convolution", "readers"}:
            _write_weights(weights, flags.model)
        for task in (part for part in parts if part in ("train", "infer")):
            sizes = flags.sizes or (CPU_SIZES if on_cpu else GPU_SIZES)
            cases = [_case(size, weights, flags.photo) for size in sizes]
            compare_models(
                report, task, cases, rounds=flags.rounds, extras=flags.extras, on_cpu=on_cpu
            )
        if "commands" in parts:
            commands.compare_predict(report, _case("600x800", weights, flags.photo), flags.rounds)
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


def _write_weights(path: Path, model: Path | None) -> None:
    if model:
        path.symlink_to(model.resolve())
    else:
        call_apart(OURS, "write_random_model", path)
    call_apart(PEER, "convert_model", path, path.with_suffix(".peer"), recipe_of(path))


def _case(size: str, weights: Path, photo: Path | None) -> Case:
    height, width, batch, *_ = *map(int, size.split("x")), 1
    return Case(height, width, batch, recipe_of(weights), weights, photo)


if __name__ == "__main__":
    main()
