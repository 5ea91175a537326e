"""A model of learned behaviour: what each feature should read, and how far a frame is from that."""
