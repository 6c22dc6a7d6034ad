"""One module per shader family: each turns tensors into the dispatches that a `Plan` collects."""
