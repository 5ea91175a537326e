"""The live service: the serving process, and the trainer's process beside it."""
