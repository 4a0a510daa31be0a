"""Text that is laid out only where it can be seen."""
