"""Primitives, the graph that they form under tracing, and the passes that rewrite it."""
