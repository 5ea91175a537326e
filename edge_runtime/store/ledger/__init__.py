"""The one record of labels, and of the lessons from other machines."""

from edge_runtime.store.ledger.entries import LabelEntry, Run
from edge_runtime.store.ledger.ledger import Ledger

__all__ = ["LabelEntry", "Ledger", "Run"]
