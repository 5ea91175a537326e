"""From a frame to the prediction that is published, through the checks that it has to pass."""
