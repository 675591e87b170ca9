"""Readers turn a data set into records; batches are made from records."""
