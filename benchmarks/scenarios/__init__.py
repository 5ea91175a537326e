"""Accuracy through sensor replacements, on public data."""
