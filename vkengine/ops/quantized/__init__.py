"""Arithmetic on quantized tensors. It is exempt from half precision."""
