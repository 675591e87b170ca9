"""How many floating-point operations VGG16 Faster R-CNN takes, counting plain convolutions."""

from itertools import pairwise

from benchmarks.cases import Case

WIDTHS = ((3, 64, 64), (64, 128, 128), (128, 256, 256, 256), (256, 512, 512, 512), (512,) * 5)
FROZEN_STAGES = 2
HEAD_WEIGHTS = 7 * 7 * 512 * 4096 + 4096 * 4096


def operations(case: Case, training: bool) -> tuple[float, float]:
    """In the convolutions (the RPN's included), and in fc6 and fc7."""
    convolutions = 0
    for stage, widths in enumerate(WIDTHS):
        pixels = (case.height >> stage) * (case.width >> stage)
        for layer, (inputs, outputs) in enumerate(pairwise(widths)):
            passes = 1
            if training and stage >= FROZEN_STAGES:  # the first to train needs no input gradient
                passes = 2 if (stage, layer) == (FROZEN_STAGES, 0) else 3
            convolutions += passes * 2 * 9 * inputs * outputs * pixels
    rois = 3 * case.recipe.train.loss.head.samples if training else case.recipe.model.proposals
    return case.batch * convolutions, case.batch * 2 * HEAD_WEIGHTS * rois
