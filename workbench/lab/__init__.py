"""Experiments on an agent: reruns, samples, why, injected faults, pinned tests and lint."""

DEFAULT_WHY_BUDGET = "200"  # model calls
