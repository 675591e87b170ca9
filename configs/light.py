"""For people without a GPU: the default on small photos.

    jrcnn train --config=light --data=FOLDER

Result: 0.879 mAP on BCCD test, in under 5 minutes on two cores.
"""

from dataclasses import replace

from jrcnn import DataConfig, load_config

config = replace(load_config("default"), data=DataConfig(short_side=320))
