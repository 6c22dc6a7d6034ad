"""onnxruntime's inner modules, from which applications import its exceptions and classes."""

from vkengine.ort.capi import onnxruntime_pybind11_state

_pybind_state = onnxruntime_inference_collection = onnxruntime_pybind11_state
