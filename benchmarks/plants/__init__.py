"""Alarms with no labels, on weeks to years of a plant whose load and weather change."""
