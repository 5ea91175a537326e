"""The methods that the papers compare with. They predict on the CPU and export nothing: they are replayed, not served."""
