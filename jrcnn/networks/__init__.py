"""The Flax modules: backbones, the heads of both stages, and the convolution they share."""
