"""Ranking expressions: nodes to text, and text to nodes."""
