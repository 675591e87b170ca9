"""For people without a GPU: the default on small photos.

    jrcnn train --config=light --data=FOLDER

Result: RESULT_LIGHT mAP on BCCD test.
"""

from dataclasses import replace

from jrcnn import DataConfig, load_config

config = replace(load_config("default"), data=DataConfig(short_side=320))
