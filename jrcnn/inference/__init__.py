"""Trained models: their files, and running them on photos."""
