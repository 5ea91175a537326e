"""All that is kept on disk: frames, labels, predictors and the state of the service."""
