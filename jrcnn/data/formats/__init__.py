"""A reader for each format of labels."""
