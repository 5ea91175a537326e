"""The verdict on replacing a sensor, and what a handover has left unproven."""
