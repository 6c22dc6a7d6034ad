"""Errors, dtypes, strided layouts and symbolic numbers. Nothing here knows Vulkan."""
