"""How many floating-point operations a detector takes, counting plain convolutions."""

from collections.abc import Iterator
from itertools import pairwise

from benchmarks.cases import Case

Layer = tuple[float, bool, int]  # multiplications; whether Winograd applies; passes in training

WIDTHS = ((3, 64, 64), (64, 128, 128), (128, 256, 256, 256), (256, 512, 512, 512), (512,) * 4)
FROZEN_STAGES = 2


def operations(case: Case, training: bool) -> tuple[float, float]:
    """In the 3x3 convolutions of stride 1, and in the rest."""
    rois = case.recipe.train.loss.head.samples if training else case.recipe.model.proposals
    layers = _vgg16 if case.recipe.model.backbone == "vgg16" else _resnet50_fpn
    totals = {True: 0.0, False: 0.0}
    for multiplications, tiled, passes in layers(case, rois):
        totals[tiled] += case.batch * 2 * multiplications * (passes if training else 1)
    return totals[True], totals[False]


def _vgg16(case: Case, rois: int) -> Iterator[Layer]:
    for stage, widths in enumerate(WIDTHS):
        pixels = (case.height >> stage) * (case.width >> stage)
        for layer, (inputs, outputs) in enumerate(pairwise(widths)):
            # The first layer to train needs no input gradient.
            passes = 1 if stage < FROZEN_STAGES else 3 - ((stage, layer) == (FROZEN_STAGES, 0))
            yield 9 * inputs * outputs * pixels, True, passes
    yield 9 * 512**2 * pixels, True, 1  # the RPN, whose gradient is sparse
    yield rois * (7 * 7 * 512 + 4096) * 4096, False, 3


def _resnet50_fpn(case: Case, rois: int) -> Iterator[Layer]:
    area, inputs = -(-case.height // 32) * -(-case.width // 32) * 32**2, 64
    yield 49 * 3 * 64 * area / 4, False, 1
    for stage, depth in enumerate((3, 4, 6, 3)):
        width, pixels, passes = 64 << stage, area / 4 ** (stage + 2), 3 if stage else 1
        yield inputs * width * pixels * (4 if stage else 1), False, passes  # before the stride
        yield (inputs + (2 * depth - 1) * width) * 4 * width * pixels, False, passes
        yield 9 * width**2 * pixels, stage == 0, passes
        yield 9 * width**2 * pixels * (depth - 1), True, passes
        inputs = 4 * width
        yield inputs * 256 * pixels, False, 3  # the pyramid's lateral,
        yield 9 * 256**2 * pixels, True, 3  # its output,
        yield 9 * 256**2 * pixels, True, 1  # and the RPN
    yield rois * (7 * 7 * 256 + 1024) * 1024, False, 3
