"""All that raises an alarm with no label: novelty, its baseline and its episodes, and the map's rules."""
