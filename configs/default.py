"""What `jrcnn train --data=FOLDER` runs: ResNet-18-FPN, with anchors and schedule fitted to it.

Result: 0.894 mAP on BCCD test.
"""

from jrcnn import Config, LossConfig, ModelConfig, StageConfig, TrainConfig

config = Config(
    model=ModelConfig(
        backbone="resnet18_fpn",
        proposal_candidates=1000,
        score_with_objectness=True,
        score_threshold=0.01,  # a product of two probabilities is smaller than either
        nms_iou=0.4,
    ),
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
