"""ResNet-50-FPN on COCO 2017, with the usual "1x" recipe and multi-scale training.

    python main.py --config=configs/coco_r50_fpn.py --data=coco

Result: not run.
"""

from jrcnn import Config, DataConfig, LossConfig, ModelConfig, StageConfig, TrainConfig

config = Config(
    data=DataConfig(
        train_split="train",
        val_split="val",
        metric="coco",
        short_side=800,
        long_side=1333,
        min_scale=640 / 800,
    ),
    model=ModelConfig(
        backbone="resnet50_fpn",
        anchor_sizes=(32, 64, 128, 256, 512),
        min_proposal_size=0,
        proposal_candidates=1000,
        proposals=1000,
        nms_iou=0.5,
        max_detections=100,
    ),
    train=TrainConfig(
        images=16 * 90_000,
        learning_rate=0.02 / 16,
        max_learning_rate=0.04,
        warmup_steps=1000,
        decay_at=6 / 9,
        decay_again_at=8 / 9,
        weight_decay=1e-4,
        loss=LossConfig(
            head=StageConfig(512, 128, positive_iou=0.5, negative_iou=0.5, beta=1 / 9),
            allowed_border=None,
            proposal_candidates=2000,
            proposals=2000,
            dropout=0,
        ),
    ),
)
