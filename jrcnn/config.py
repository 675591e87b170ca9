"""Every setting, as frozen dataclasses.

The defaults are the paper's recipe, but for those that None leaves to be fitted to the data.
A field's docstring is its help text on the command line.
"""

import runpy
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal

from jrcnn.backbone import Backbone
from jrcnn.config_checks import check_choice, check_choices, check_range
from jrcnn.errors import InputError

Precision = Literal["float32", "bfloat16"]
InferencePrecision = Literal[Precision, "int8"]
Metric = Literal["voc07", "voc", "coco"]
BackboneName = Literal["vgg16", "vgg_tiny", "resnet18_fpn", "resnet50_fpn", "resnet50_fpn_v2"]

TILE_OVERLAP = 0.2
SCORING = ("score_with_objectness", "nms_iou", "vote_iou")  # a trained model may change these
OWN_BACKBONE = "own:"  # stands before the name of a user's backbone where settings are stored


@dataclass(frozen=True)
class DataConfig:
    source: str | None = None
    """A VOC, COCO or YOLO folder or file; tfds:NAME, download:voc or demo:shapes."""
    images: str | None = None
    """The folder of photos, if they are not with the labels."""
    train_split: str = "auto"
    """A name, YEAR/NAME, a+b, a file of ids, or all. auto is train, less shared photos."""
    val_split: str = "auto"
    """Like train_split, or none. auto is val, or else a seeded part of the training photos."""
    metric: Metric = "voc07"
    """For validation: 11-point (voc07) or all-point (voc) AP at IoU 0.5, or COCO's AP."""
    short_side: int = 600
    """Photos are resized to this short side..."""
    long_side: int | None = None
    """...unless that takes their long side past this. None is 5/3 of short_side."""
    flip: bool = True
    """Mirror half of the training photos."""
    min_scale: float = 1.0
    """Each training photo is shrunk further, by a random factor from this to 1."""

    def __post_init__(self) -> None:
        check_choices(self, "data.")
        check_range(self, "data.", "short_side", low=32)
        check_range(self, "data.", "long_side", low=self.short_side)
        check_range(self, "data.", "min_scale", low=0.1, high=1)


@dataclass(frozen=True)
class ModelConfig:
    """What inference needs; a model file stores it. Lengths are in resized pixels."""

    backbone: BackboneName | Backbone = "vgg16"
    """A config file may also give a jrcnn.Backbone of its own."""
    anchor_sizes: tuple[float, ...] | None = None
    """Square roots of the anchors' areas, shared out among a pyramid's levels. None is fitted."""
    anchor_ratios: tuple[float, ...] = (0.5, 1, 2)
    """Height over width."""
    min_proposal_size: float | None = None
    """Proposals with a shorter side are dropped. None is fitted to the data, or else 0."""
    proposal_candidates: int = 6000
    """How many of each level's best anchors enter NMS at inference; 4 * max_detections at least."""
    proposal_nms_iou: float = 0.7
    proposals: int = 300
    """How many proposals the head scores at inference; at least max_detections are."""
    roi_operator: Literal["pool", "align"] = "pool"
    """For a backbone with one level. A pyramid always aligns."""
    geometry: Literal["jrcnn", "torchvision"] = "jrcnn"
    """torchvision rounds anchors, centres them on cells' corners, and shifts RoIAlign's samples."""
    score_with_objectness: bool = False
    """A detection scores its class's probability times its proposal's objectness."""
    score_threshold: float = 0.05
    """Detections score above this."""
    nms_iou: float = 0.3
    """Of two detections of one class that overlap more, the better one stays."""
    vote_iou: float | None = None
    """A detection's box is the mean, by score, of its class's boxes that overlap it this much."""
    max_detections: int | None = None
    """Per photo. None is 100, or twice the most boxes on a training photo if that is more."""

    def __post_init__(self) -> None:
        check_choices(self, "model.")
        if not isinstance(self.backbone, Backbone):
            check_choice("model.backbone", self.backbone, BackboneName)
        check_range(self, "model.", "anchor_sizes anchor_ratios", low=1e-3)
        check_range(self, "model.", "min_proposal_size", low=0)
        check_range(self, "model.", "proposal_candidates proposals max_detections", low=1)
        check_range(self, "model.", "proposal_nms_iou score_threshold nms_iou", low=0, high=1)
        check_range(self, "model.", "vote_iou", low=0.01, high=0.99)


@dataclass(frozen=True)
class StageConfig:
    """How one stage picks its training examples in an image, and scores their boxes."""

    samples: int
    max_positive: int
    positive_iou: float
    """Positive at this IoU with a true box, or above."""
    negative_iou: float
    """Negative below this IoU with every true box."""
    beta: float
    """Where the smooth L1 loss turns from quadratic to linear."""


@dataclass(frozen=True)
class LossConfig:
    rpn: StageConfig = StageConfig(256, 128, positive_iou=0.7, negative_iou=0.3, beta=1 / 9)
    head: StageConfig = StageConfig(128, 32, positive_iou=0.5, negative_iou=0.5, beta=1.0)
    allowed_border: float | None = 0
    """Anchors that reach further past the photo's edge are not trained. None trains them all."""
    proposal_candidates: int = 12000
    """How many of each level's best anchors enter NMS in training."""
    proposals: int = 2000
    """How many proposals the head's examples are drawn from."""
    dropout: float = 0.5
    """In the head's hidden layers."""
    anchors_as_rois: bool = False
    """The RPN's positive anchors join the proposals that the head's examples are drawn from."""
    unscaled_box_loss: bool = False
    """The head's box loss is on deltas not divided by their stds: a mean over positives, x10."""

    def __post_init__(self) -> None:
        check_range(self, "train.loss.", "allowed_border", low=0)
        check_range(self, "train.loss.", "proposal_candidates proposals", low=1)
        check_range(self, "train.loss.", "dropout", low=0, high=0.99)
        for prefix, stage in (("train.loss.rpn.", self.rpn), ("train.loss.head.", self.head)):
            check_range(stage, prefix, "samples", low=1)
            check_range(stage, prefix, "max_positive", low=1, high=stage.samples)
            check_range(stage, prefix, "positive_iou", low=0, high=1)
            check_range(stage, prefix, "negative_iou", low=0, high=stage.positive_iou)
            check_range(stage, prefix, "beta", low=1e-6)


@dataclass(frozen=True)
class TrainConfig:
    images: int | None = None
    """The length of the schedule, in photos. None is fitted to the data."""
    steps: int | None = None
    """The length of the schedule, in steps. None is images / batch_size."""
    batch_size: int | None = None
    """Over all devices. None is one photo on each, times accumulate."""
    accumulate: int = 1
    """Each device takes its share of a batch in this many parts, to save memory."""
    seed: int = 0
    precision: Precision = "float32"
    """Of the networks' arithmetic. Weights, boxes and losses are always float32."""
    pretrained: str = "imagenet"
    """The backbone's first weights: imagenet (from the hub), a .safetensors file, or none."""
    init: str | None = None
    """A trained model to fine-tune, instead of the pretrained backbone."""
    frozen: str = ""
    """More pretrained layers to keep fixed, by their paths' starts: trunk/conv3,roi_head/fc6."""
    optimizer: Literal["sgd", "adamw"] = "sgd"
    learning_rate: float = 1e-3
    """Per photo: the rate is this times batch_size..."""
    max_learning_rate: float = 1e-2
    """...or this, if it is less."""
    backbone_rate: float = 1.0
    """The backbone's trunk and RoI head learn at this times the rate."""
    warmup_steps: int = 100
    """The rate rises linearly over this many steps, or over a fifth of a shorter run."""
    decay: Literal["step", "cosine"] = "step"
    decay_at: float = 5 / 7
    """With step decay, the fraction of the run after which the rate is a tenth..."""
    decay_again_at: float = 1.0
    """...and after which it is a hundredth."""
    momentum: float = 0.9
    weight_decay: float = 5e-4
    loss: LossConfig = field(default_factory=LossConfig)
    log_every: int = 20
    """Steps between rows of metrics.jsonl."""
    eval_every: int | None = None
    """Steps between validations. None is up to four a run, at most 10,000 photos apart."""
    checkpoint_every: int | None = None
    """Steps between checkpoints. None is every five minutes."""

    def __post_init__(self) -> None:
        check_choices(self, "train.")
        check_range(self, "train.", "images steps batch_size accumulate", low=1)
        check_range(self, "train.", "log_every eval_every checkpoint_every", low=1)
        check_range(self, "train.", "seed", low=0, high=2**31 - 1)
        check_range(self, "train.", "learning_rate max_learning_rate backbone_rate", low=0)
        check_range(self, "train.", "warmup_steps weight_decay", low=0)
        check_range(self, "train.", "decay_at decay_again_at momentum", low=0, high=1)
        if not isinstance(self.frozen, str):
            raise InputError(f"train.frozen must be one string with commas, not {self.frozen!r}")

    @property
    def frozen_starts(self) -> tuple[str, ...]:
        return tuple(self.frozen.replace(",", " ").split())


@dataclass(frozen=True)
class Config:
    data: DataConfig = field(default_factory=DataConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)


def load_config(file_or_name: str | Path) -> Config:
    """Runs a Python file that sets `config`, or the bundled config of that name."""
    package = Path(__file__).parent
    # A wheel holds the configs inside the package, a checkout beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    bundled = {path.stem: path for path in sorted(folder.glob("*.py"))}
    path = bundled.get(str(file_or_name), Path(file_or_name).expanduser())
    if not path.is_file():
        raise InputError(f"{path}: no such config; give a Python file or {', '.join(bundled)}")
    try:
        config = runpy.run_path(str(path)).get("config")
    except Exception as error:  # a user's file can raise anything
        raise InputError(f"{path}: {type(error).__name__}: {error}") from error
    if not isinstance(config, Config):
        raise InputError(f"{path}: a config file must set `config = jrcnn.Config(...)`")
    return config


def as_json(value: Any) -> Any:
    """Settings as they are stored: with no code."""
    if isinstance(value, Backbone):
        return OWN_BACKBONE + value.name
    if is_dataclass(value):
        return {each.name: as_json(getattr(value, each.name)) for each in fields(value)}
    return value
