"""The Vulkan loader, the instance, and what an open device is and can do."""
