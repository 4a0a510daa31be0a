"""Questions about an agent: rerun, samples, why, pinned tests and lint."""
