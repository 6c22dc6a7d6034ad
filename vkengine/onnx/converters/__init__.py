"""ONNX's operators, a module per family. `vkengine.onnx.registry` imports all that are here."""
