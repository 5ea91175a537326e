"""`teach`: one machine's labelled frames for its twin. All of this runs in the command's process."""

from edge_runtime.teaching.pairing import Pairing
from edge_runtime.teaching.pupil import Pupil, Refused, Taught, open_pupil

__all__ = ["Pairing", "Pupil", "Refused", "Taught", "open_pupil"]
