"""The operations that have kernels. Everything else is composed of these."""
