"""`why` and `fix` on planted faults, against a real model."""
