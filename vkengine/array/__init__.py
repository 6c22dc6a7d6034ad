"""`Array`, and the ways to run work on one: at once, compiled, or as a custom kernel."""
