"""Questions about recorded runs that need no model: queries, diffs, stats and the audit log."""
