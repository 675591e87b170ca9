"""The paper's recipe: VGG16 on VOC2007 trainval, scored on VOC2007 test.

    python main.py --config=configs/voc.py [--data=VOCdevkit]

Without --data it downloads VOC2007 (0.9 GB). Result: not run. The paper has 69.9 mAP.
"""

from jrcnn import Config, DataConfig, ModelConfig, TrainConfig

config = Config(
    data=DataConfig(source="download:voc", train_split="2007/trainval", val_split="2007/test"),
    # The paper's 16 pixels are the photo's own, and VOC's usual 500x375 is scaled by 1.6.
    model=ModelConfig(anchor_sizes=(128, 256, 512), min_proposal_size=16 * 1.6, max_detections=100),
    train=TrainConfig(images=70_000),
)
