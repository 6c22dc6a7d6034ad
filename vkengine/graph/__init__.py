"""Primitives, the graph they form under tracing, and programs that replay it."""
