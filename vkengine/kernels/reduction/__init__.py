"""Kernels that combine the elements along an axis or under a window."""
