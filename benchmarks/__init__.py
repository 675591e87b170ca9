"""jrcnn beside torchvision: `python -m benchmarks --help`."""
