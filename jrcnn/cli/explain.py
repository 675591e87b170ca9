"""`jrcnn explain`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import tyro

from jrcnn.cache import cache_compilations
from jrcnn.cli.flags import ModelFlags, parse_flags
from jrcnn.config import LossConfig, ModelConfig, StageConfig, load_config
from jrcnn.data.inspection import inspect, size_of, usable
from jrcnn.data.photos import load_photo, load_record_photo
from jrcnn.data.records import Record
from jrcnn.data.resizing import rescale_boxes
from jrcnn.data.sources import open_dataset
from jrcnn.errors import InputError
from jrcnn.messages import say
from jrcnn.training.workdir import read_run, run_of
from jrcnn.visualization.pages import replaceable


@dataclass(frozen=True)
class Flags(ModelFlags):
    """Writes a page that follows a photo through the model, stage by stage."""

    model: tyro.conf.Positional[Path]
    """A work directory, a model file, or torchvision/NAME."""
    photo: tyro.conf.Positional[Path]
    output: Path = Path("explained.html")
    annotation: Path | None = None
    """The photo's VOC file, or a data set that holds it. The page then shows training too."""


def main(argv: Sequence[str]) -> None:
    flags = parse_flags(Flags, "explain", argv)
    output = replaceable(flags.output.expanduser())
    record = _record(flags.annotation.expanduser(), flags.photo) if flags.annotation else None
    photo = load_record_photo(record) if record else load_photo(flags.photo)

    import jax  # --help need not wait for these

    from jrcnn.data.batches import BatchLoader
    from jrcnn.model.faster_rcnn import FasterRCNN
    from jrcnn.model.trace import trace
    from jrcnn.visualization.explanation import write_explanation

    cache_compilations()
    config, resize, classes, params = flags.read(flags.model)
    model, loss = FasterRCNN(config, len(classes)), _loss_config(flags, config)
    (images, sizes), truth = resize.stack([resize.apply(photo)]), None
    if record:
        truth = jax.tree.map(lambda x: x[0], BatchLoader([record], classes, resize).load([0]).truth)
        record = replace(record, boxes=rescale_boxes(record.boxes, size_of(record), sizes[0]))
    traced = jax.device_get(jax.jit(partial(trace, model, loss))(params, images, sizes, truth))
    about = {"title": f"{flags.photo.name} through {flags.model}", "canvas": images.shape[2:0:-1]}
    write_explanation(output, model, loss, classes, traced, photo, record, **about)
    say(f"wrote {output}")


def _record(annotation: Path, photo: Path) -> Record:
    """The one for this very file, or else the only one for a photo of its name."""
    records = open_dataset(
        str(annotation), str(photo.parent) if annotation.is_file() else None
    ).read("all")
    named = [r for r in records if Path(r.photo_name).stem.casefold() == photo.stem.casefold()]
    found = [r for r in named if Path(r.photo_name).resolve() == photo.resolve()] or named
    if len(found) != 1:
        raise InputError(
            f"{annotation} describes {len(found)} photos named {photo.stem}; give this photo's own "
            "labels, and the photo under the name that they use"
        )
    return usable(inspect([replace(found[0], image=str(photo))]))[0]


def _loss_config(flags: Flags, model: ModelConfig) -> LossConfig:
    """As the model was trained, where that is known. Dropout would only add noise."""
    if flags.config:
        loss = load_config(flags.config).train.loss
    elif workdir := run_of(flags.model):
        stored = read_run(workdir)["train"]["loss"]
        loss = LossConfig(**stored | {k: StageConfig(**stored[k]) for k in ("rpn", "head")})
    else:
        loss = load_config("voc" if model.backbone == "vgg16" else "coco_r50_fpn").train.loss
    return replace(loss, dropout=0)
