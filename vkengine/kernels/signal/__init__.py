"""Kernels that run along time."""
