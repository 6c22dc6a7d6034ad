"""Shaders, their interfaces, and the pipelines that dispatches select."""
