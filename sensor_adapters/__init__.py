"""Bytes to readings: sources, decoders and log readers."""
