"""The one record of labels, and of the frames that they are for."""

from edge_runtime.store.ledger.entries import LabelEntry, Run
from edge_runtime.store.ledger.ledger import Ledger

__all__ = ["LabelEntry", "Ledger", "Run"]
