"""Kernels that make, follow or order indices."""
