"""Recording and submitting work, and moving data to and from the host."""
