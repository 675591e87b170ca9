"""VGG16 on VOC2007 train for two epochs at 320 pixels, as a torchvision reference run had it.

    python main.py --config=configs/voc_short.py --data=VOCdevkit

Result: 0.427 mAP on the first 1,000 photos of val, where torchvision has 0.420 (docs/accuracy.md).
"""

from dataclasses import replace

from jrcnn import DataConfig, load_config

bccd = load_config("bccd")
config = replace(
    bccd,
    data=DataConfig("download:voc", train_split="2007/train", val_split="none", short_side=320),
    model=replace(bccd.model, anchor_sizes=(64, 128, 256), max_detections=100),
    train=replace(bccd.train, images=5002),
)
