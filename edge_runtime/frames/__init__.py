"""Frames on one clock, made from the readings, with the channels that are missing, stuck or overdue taken out."""
