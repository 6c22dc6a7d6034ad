"""Runs an ONNX graph under a trace, by calling the converter of each node."""
