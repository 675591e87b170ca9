"""What `jrcnn predict MODEL PHOTO` does, as a torchvision script."""

import sys
from pathlib import Path

import torch

from benchmarks.cases import peer_file, recipe_of
from benchmarks.torchvision_jobs import decode, load_peer

if __name__ == "__main__":
    model, photo = map(Path, sys.argv[1:])
    peer = load_peer(peer_file(model), recipe_of(model)).eval()
    with torch.inference_mode():
        print(peer([decode(photo)]))
