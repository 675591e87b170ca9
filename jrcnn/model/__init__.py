"""Faster R-CNN assembled: proposals, targets, losses and detections, as pure functions."""
