"""Devices, memory, pipelines and the command stream. Only this layer calls Vulkan."""
