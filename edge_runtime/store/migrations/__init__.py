"""Turns what earlier releases stored into today's format. No other code knows of formats 1 and 2."""
