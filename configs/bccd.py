"""VGG16 on the BCCD blood-cell photos (github.com/Shenggan/BCCD_Dataset), trainval to test.

    python main.py --config=configs/bccd.py --data=BCCD

It follows torchvision's FasterRCNN where that departs from the paper, so that the two compare.
Result: 0.736 mAP, and 0.768 with `--config.train.seed=1`.
"""

from dataclasses import replace

from jrcnn import Config, DataConfig, LossConfig, ModelConfig, TrainConfig

config = Config(
    data=DataConfig(train_split="trainval", val_split="test", short_side=480),
    model=ModelConfig(anchor_sizes=(48, 96, 192), min_proposal_size=0, roi_operator="align"),
    train=TrainConfig(
        images=584,  # two epochs
        loss=LossConfig(head=replace(LossConfig.head, beta=1 / 9), allowed_border=None, dropout=0),
    ),
)
