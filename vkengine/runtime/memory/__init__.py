"""Device memory: blocks from the driver, the pools that divide them, and tensors."""
