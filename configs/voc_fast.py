"""The paper's VGG16 on VOC2007, with a recipe that learns more from each photo and each second.

    python main.py --config=configs/voc_fast.py [--data=VOCdevkit]

Anchors are fitted to `data.short_side`, and the schedule stretches to `train.steps`.
Result: 0.532 mAP on VOC-short, at 320 pixels (docs/accuracy.md). Short runs score less at 600
pixels than at 320. The whole schedule: not run.
"""

from dataclasses import replace

from jrcnn import Config, LossConfig, ModelConfig, StageConfig, TrainConfig, load_config

config = Config(
    data=load_config("voc").data,
    model=ModelConfig(
        roi_operator="align",
        score_with_objectness=True,
        score_threshold=0.01,  # a product of two probabilities is smaller than either
        nms_iou=0.4,
        vote_iou=0.5,
    ),
    train=TrainConfig(
        images=15_000,
        frozen="trunk/conv3,roi_head/fc6",
        optimizer="adamw",
        learning_rate=3e-4,
        max_learning_rate=1e-3,
        backbone_rate=0.1,
        weight_decay=0.05,
        warmup_steps=50,
        decay="cosine",
        loss=LossConfig(
            rpn=replace(LossConfig.rpn, samples=128, max_positive=64),
            head=StageConfig(64, 32, positive_iou=0.5, negative_iou=0.5, beta=1 / 9),
            allowed_border=None,
            proposal_candidates=6000,
            proposals=300,
            dropout=0,
        ),
    ),
)
