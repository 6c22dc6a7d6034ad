"""What the kernel families share. Most modules mirror a file of `shaders/common/`."""
