"""Readings of any rate to frames on one clock."""
