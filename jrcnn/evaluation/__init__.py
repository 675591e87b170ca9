"""Scoring detections against a data set's boxes."""
