"""Arrays in, predictors out. Importing this package or `trainer.interface` does not import torch."""
