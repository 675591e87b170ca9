"""ResNet-50-FPN on VOC2007 and VOC2012 trainval, scored on VOC2007 test.

    python main.py --config=configs/voc_r50_fpn.py [--data=VOCdevkit]

Without --data it downloads both years (2.9 GB). Result: not run.
"""

from dataclasses import replace

from jrcnn import load_config

coco, voc = load_config("coco_r50_fpn"), load_config("voc0712")
config = replace(
    coco,
    data=replace(voc.data, short_side=800, long_side=1333, min_scale=480 / 800),
    train=replace(coco.train, images=16 * 18_000, warmup_steps=100),
)
