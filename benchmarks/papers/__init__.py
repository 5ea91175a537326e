"""The experiments of the OLD3S and EDM papers: `python -m benchmarks.papers --help`."""
