"""A folder for each family of shaders. Its functions turn tensors into dispatches."""
