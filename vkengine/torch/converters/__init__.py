"""A converter for each ATen operator that reaches us whole. `registry.py` explains them."""
