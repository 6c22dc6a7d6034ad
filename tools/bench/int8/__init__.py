"""int8 files against the float files that they were made from: `python -m tools.bench.int8`."""
