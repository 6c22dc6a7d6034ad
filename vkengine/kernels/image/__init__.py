"""Kernels for images and for object detection."""
