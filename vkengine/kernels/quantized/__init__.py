"""Products of integers, and of weights that are packed in a few bits."""
