"""ONNX models: `importer` reads one, `interpreter` traces it, and `session` runs it."""
