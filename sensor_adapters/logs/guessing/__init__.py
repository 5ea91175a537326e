"""Guesses from a payload's looks the settings of a sensor that would read it. Nothing here makes a reading."""
