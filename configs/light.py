"""For people without a GPU: ResNet-18 with a narrow pyramid, on small photos.

    jrcnn train --config=light --data=FOLDER

Result: not run.
"""

from jrcnn import Config, DataConfig, LossConfig, ModelConfig, StageConfig, TrainConfig

config = Config(
    data=DataConfig(short_side=320),
    model=ModelConfig(backbone="resnet18_fpn", proposal_candidates=1000, nms_iou=0.4),
    train=TrainConfig(
        optimizer="adamw",
        learning_rate=1e-4,
        max_learning_rate=4e-4,
        weight_decay=0.05,
        warmup_steps=50,
        decay="cosine",
        loss=LossConfig(
            head=StageConfig(128, 48, positive_iou=0.5, negative_iou=0.5, beta=1 / 9),
            allowed_border=None,
            proposal_candidates=1000,
            proposals=500,
            dropout=0,
        ),
    ),
)
