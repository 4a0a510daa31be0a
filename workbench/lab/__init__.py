"""Questions about an agent: rerun, samples, why, pinned tests and lint."""

DEFAULT_WHY_BUDGET = "200"  # model calls
