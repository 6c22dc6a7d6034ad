"""Decoders of Llama's architecture with seeded random weights, as ONNX and as GGUF files."""
