"""A simulated pump, watched by three sensors in turn and labelled only under the first."""
