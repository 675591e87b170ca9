"""The rows for a whole training step and for whole inference."""

from benchmarks.arithmetic import operations
from benchmarks.cases import Case
from benchmarks.report import Report
from benchmarks.timing import Contender, Timing, arena, call_apart

OURS, PEER = "benchmarks.jrcnn_jobs", "benchmarks.torchvision_jobs"
HOPELESS = 1.2  # a setting this many times slower than its side's best is not timed again
MATRIX_SIDE = 2048


def compare_models(
    report: Report, task: str, cases: list[Case], *, rounds: int, extras: list[str], on_cpu: bool
) -> None:
    """`task` is train or infer. `cases` should grow, since a peak of memory is the peak so far."""
    precisions = ["float32", "bfloat16", "int8"] if task == "infer" else ["float32", "bfloat16"]
    ours, theirs = {p: Contender(OURS, {"precision": p}) for p in precisions}, {}
    for p in call_apart(PEER, "precisions"):
        theirs[f"torchvision {p}"] = Contender(PEER, {"precision": p})
        if "compile" in extras:
            theirs[f"torchvision {p} compiled"] = Contender(
                PEER, {"precision": p, "compiled": True}
            )
    if "onnx" in extras and task == "infer":
        theirs["ONNX Runtime"] = Contender(PEER, {"precision": "onnx"})

    rate = _matrix_rate(rounds)
    work = "training step" if task == "train" else "inference"
    targets = (2.5 if on_cpu else 3, 2 if on_cpu else 3) if task == "train" else (2, 2)
    if cases[0].recipe.model.backbone != "vgg16":
        targets = 1.5, 2
    with arena(ours | theirs, rounds) as race:
        for case in cases:
            timings = race(task, case, only=[*ours, *theirs])
            a, b = ({name: timings[name] for name in side} for side in (ours, theirs))
            if onnx := b.pop("ONNX Runtime", None):
                report.compare(f"{work}, {case}", _float32(a), {"ONNX Runtime": onnx}, 1)
            tiled, rest = operations(case, task == "train")
            # Winograd's tiles of 6 leave 64 of 324 multiplications.
            floors = [(tiled * share + rest) / rate * 1e3 for share in (1, 64 / 324)]
            report.compare(
                f"{work}, {case}",
                _float32(a),
                _float32(b),
                targets[0],
                floor_ms="{:.0f} plain, {:.0f} Winograd".format(*floors),
                peak_MB=" : ".join(
                    str(x.peak_bytes >> 20) for x in (a["float32"], b["torchvision float32"])
                ),
            )
            if len(timings) > 2:
                report.compare(f"{work}, {case}, fastest", a, b, targets[1])
            if case is cases[0]:
                report.about[f"{work} at {case}, ms"] = {
                    k: round(t.median * 1e3) for k, t in timings.items()
                }
                ours, theirs = _contenders_left(ours, a), _contenders_left(theirs, b)


def _matrix_rate(rounds: int) -> float:
    with arena({"float32": Contender(OURS, {"precision": "float32"})}, rounds) as race:
        return 2 * MATRIX_SIDE**3 / race("matrix_product", MATRIX_SIDE)["float32"].low


def _float32(timings: dict[str, Timing]) -> dict[str, Timing]:
    return {name: timing for name, timing in timings.items() if "float32" in name}


def _contenders_left(
    side: dict[str, Contender], timings: dict[str, Timing]
) -> dict[str, Contender]:
    best = min(timing.median for timing in timings.values())
    return {
        name: contender
        for name, contender in side.items()
        if name.endswith("float32") or name not in timings or timings[name].median < HOPELESS * best
    }
