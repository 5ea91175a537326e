"""Each sensor's readings on their way in: checked, buffered, and taken as signs of life."""
