"""A small network on generated pictures. Needs no download.

    jrcnn train --config=demo

Result: 0.970 mAP.
"""

from jrcnn import Config, DataConfig, LossConfig, ModelConfig, StageConfig, TrainConfig

config = Config(
    data=DataConfig(source="demo:shapes", train_split="train", val_split="test", short_side=96),
    model=ModelConfig(
        backbone="vgg_tiny",
        anchor_sizes=(20, 32),
        anchor_ratios=(1,),
        min_proposal_size=4,
        proposals=50,
        max_detections=20,
    ),
    train=TrainConfig(
        images=2000,
        pretrained="none",
        optimizer="adamw",
        learning_rate=1e-3,
        max_learning_rate=3e-3,
        warmup_steps=30,
        loss=LossConfig(
            rpn=StageConfig(64, 32, positive_iou=0.6, negative_iou=0.3, beta=1 / 9),
            head=StageConfig(32, 16, positive_iou=0.5, negative_iou=0.5, beta=1.0),
            allowed_border=None,
            proposals=64,
            dropout=0,
        ),
    ),
)
