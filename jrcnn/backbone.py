"""Everything that differs between architectures. A config can hold one, so Flax is not imported."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from jrcnn.errors import InputError


@dataclass(frozen=True)
class Backbone:
    """`trunk` and `roi_head` make Flax modules whose only variables are their parameters.

    Attributes:
        name: what a model file stores in place of the code.
        trunk: is called with normalized `[B, H, W, 3]` pixels and each image's `[B, 2]` extent. It
            gives a list of `[B, H / stride, W / stride, C]` maps, all with the same `C`.
        strides: of those maps, rising. Several make a feature pyramid.
        roi_head: is called with `[R, 7, 7, C]` and `dropout(x, layer)`, and gives `[R, D]`. None
            is two layers of 1024.
        roi_levels: RoIs are pooled from only this many of the finest maps.
        rpn_depth: the RPN's 3x3 convolutions.
        size_divisor: an image's extent is its size rounded up to a multiple of this.
        frozen: how the paths of the parameters that keep their pretrained values begin; `*`
            stands for anything.
        hub_repository: holds the `model.safetensors` that `train.pretrained=imagenet` reads.
        from_torch: turns that file's arrays into ones keyed by paths, as in `trunk/Conv_0/kernel`.
            None takes them as they are.
    """

    name: str
    trunk: Callable[[], Any]
    strides: tuple[int, ...]
    roi_head: Callable[[], Any] | None = None
    roi_levels: int | None = None
    rpn_depth: int = 1
    size_divisor: int = 1
    pixel_mean: tuple[float, float, float] = (123.675, 116.28, 103.53)
    pixel_std: tuple[float, float, float] = (58.395, 57.12, 57.375)
    frozen: tuple[str, ...] = ()
    hub_repository: str | None = None
    from_torch: Callable[[dict[str, Any]], dict[str, Any]] | None = None

    def __post_init__(self) -> None:
        strides = self.strides if isinstance(self.strides, tuple) else ()
        if not strides or any(a >= b for a, b in pairwise((0, *strides))):
            raise InputError(
                f"backbone {self.name}: strides must be a rising tuple, as in (16,) or (8, 16), "
                f"not {self.strides!r}"
            )

    def extent(self, size: Any) -> Any:
        return -(-size // self.size_divisor) * self.size_divisor

    def cells(self, size: Any, stride: int) -> Any:
        """How much of a map belongs to an image. Only a padded image has cells that overhang."""
        return size // stride if self.size_divisor == 1 else -(-self.extent(size) // stride)
