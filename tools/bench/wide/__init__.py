"""The wide set: one architecture of each kind that people run, at its usual size."""
