"""The paper's recipe on VOC2007 and VOC2012 trainval ("07+12"), scored on VOC2007 test.

    python main.py --config=configs/voc0712.py [--data=VOCdevkit]

Without --data it downloads both years (2.9 GB). Result: not run.
"""

from dataclasses import replace

from jrcnn import load_config

voc = load_config("voc")
config = replace(
    voc,
    data=replace(voc.data, train_split="2007/trainval+2012/trainval"),
    train=replace(voc.train, images=140_000),  # three times the photos, twice the schedule
)
