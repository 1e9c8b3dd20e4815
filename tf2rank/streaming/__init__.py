"""Scoring and encoding a file of rows, a chunk at a time."""
