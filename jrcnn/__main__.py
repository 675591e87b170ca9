import sys

from jrcnn.cli import main

sys.exit(main())
