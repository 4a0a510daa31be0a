"""Experiments on an agent: reruns, samples, why, injected faults, pinned tests and lint."""

DEFAULT_FIX_BUDGET = "200"  # model calls
DEFAULT_WHY_BUDGET = "200"  # model calls
