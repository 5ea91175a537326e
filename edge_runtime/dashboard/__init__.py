"""The web page of a running gateway, with its JSON API. The report shares its timeline and its look."""
