"""Modal dialogs. Awaiting one gives the user's answer, or None if they close it without one."""
