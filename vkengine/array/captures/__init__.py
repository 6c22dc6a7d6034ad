"""Notices when what a compiled function reads, other than its arguments, has changed."""
