"""How the fuzz tests run: the same few examples every time, unless the environment asks for others.

For a long run: EXAMPLES=20000 SEED=1 pytest -n0 tests/fuzz --timeout 0
"""

import copy
import os

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

ODD_VALUES = [None, True, -1, 10**400, float("nan"), "", " ", "\ud83d", "a/b\0", [], {}, [None], [{}], {"type": []}]
randoms = st.randoms(use_true_random=True)


def fuzz(examples, **strategies):
    """Hypothesis's `given`, with this many examples from a fixed seed."""
    config = settings(
        max_examples=int(os.environ.get("EXAMPLES", examples)),
        deadline=None,
        database=None,
        phases=[Phase.generate],  # most examples are made from a seed, which does not shrink
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: seed(int(os.environ.get("SEED", "0")))(config(given(**strategies)(test)))


def places(value):
    """Every (container, key) inside a value."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mangle(value, random):
    """Delete or replace a few things anywhere inside a JSON value."""
    for _ in range(random.randint(1, 6)):
        found = list(places(value))
        if not found:
            break
        (container, key), (donor, donor_key) = random.choices(found, k=2)
        alike = [other[key] for other, other_key in found if other_key == key]
        if random.random() < 0.2:
            del container[key]
        else:
            container[key] = copy.deepcopy(
                random.choice([random.choice(ODD_VALUES), random.choice(alike), donor[donor_key]])
            )
