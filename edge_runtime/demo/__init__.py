"""A simulated pump, watched by four sensors in turn and labelled only under the first."""
