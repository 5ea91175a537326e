"""What is kept between runs."""

from edge_runtime.store.state.directory import StateDir, default_state_dir

__all__ = ["StateDir", "default_state_dir"]
