"""Payloads to fields. A decoder does no I/O, so any source pairs with any of them."""
