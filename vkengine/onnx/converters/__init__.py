"""ONNX's operators, a module per family. `registry` imports all that are here."""
