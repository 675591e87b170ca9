"""`python main.py --config=configs/voc.py` is `jrcnn train --config=configs/voc.py`."""

import sys

from jrcnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
