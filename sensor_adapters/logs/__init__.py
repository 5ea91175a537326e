"""Recorded logs of many kinds, read into batches of readings in time order."""
