"""The methods that the papers compare with. They run on the CPU and export nothing: they are only replayed."""
