"""Runs primitives on a device: at once, or as recorded schedules."""
