"""torchvision's COCO detectors, by name: fetched, checked, converted and cached."""

import hashlib
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from jrcnn.cache import cache_dir, download
from jrcnn.errors import InputError
from jrcnn.inference.conversion import convert, import_torch
from jrcnn.inference.model_file import write_model
from jrcnn.networks.pretrained import BATCH_NORM_EPSILON


class Published(NamedTuple):
    file: str
    sha256: str
    epsilon: float  # of its batch norms, which the file does not record


BASE_URL = "https://download.pytorch.org/models/"
PUBLISHED = {
    "torchvision/fasterrcnn_resnet50_fpn": Published(
        "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth",
        "258fb6c638b15964ddcdd1ae0748c5eef1be9e732750120cc857feed3faac384",
        epsilon=0,
    ),
    "torchvision/fasterrcnn_resnet50_fpn_v2": Published(
        "fasterrcnn_resnet50_fpn_v2_coco-dd69338a.pth",
        "dd69338a24b8d7381807e247652bdc356325bcbaf1cd3e092e00e0a1a58706bf",
        epsilon=BATCH_NORM_EPSILON,
    ),
}
_COCO = (  # by category id from 1; ten ids were never labelled
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,"
    "backpack,umbrella,,,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,"
    "baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,,wine glass,cup,fork,"
    "knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,"
    "chair,couch,potted plant,bed,,dining table,,,toilet,,tv,laptop,mouse,remote,keyboard,"
    "cell phone,microwave,oven,toaster,sink,refrigerator,,book,clock,vase,scissors,teddy bear,"
    "hair drier,toothbrush"
)
COCO_CLASSES = tuple(name or f"unused {i}" for i, name in enumerate(_COCO.split(","), 1))


def locate(model: str | PathLike) -> Path:
    """The path of whatever a user may give as a model."""
    path = Path(model).expanduser()
    if path.exists() or path.parent != Path("torchvision"):
        return path
    if (published := PUBLISHED.get(path.as_posix())) is None:
        raise InputError(f"{path}: no such model; give {' or '.join(PUBLISHED)}")
    cached = cache_dir() / "models" / f"{Path(published.file).stem}.safetensors"
    if not cached.exists():
        source = _fetch(published, cached.parent)
        write_model(cached, convert(source, COCO_CLASSES, published.epsilon))
    return cached


def recognize(path: Path) -> Published | None:
    """Which published file `path` is a copy of."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return next((each for each in PUBLISHED.values() if each.sha256 == digest), None)


def _fetch(published: Published, folder: Path) -> Path:
    import_torch()  # before the download, not after
    url = BASE_URL + published.file
    if cause := download(url, published.sha256, folder):
        raise InputError(f"cannot download {url} ({cause}); put that file in {folder}")
    return folder / published.file
