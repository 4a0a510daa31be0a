"""What the state machines share. Each plays random sequences of moves, and checks promises after every move.

| Machine | Promises |
|---|---|
| test_sequences.py: our own loop, with an unruly model, in the three wire formats | 1, 2, 3, 4 |
| test_program_sequences.py: another program's run, with its sources edited in every form | 1, 3, 4, 5, 8 |
| test_state_sequences.py: tools with state, in and out of the sandbox | 1, 2, 7, 8 |
| test_folder_sequences.py: a stranger's folder, with odd files | 6, 9 |

For a long run: SEQUENCES=10000 SEED=1 pytest -n0 tests/trust -k sequence --timeout 0 -s
"""

import os

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import run_state_machine_as_test

from workbench.errors import InputError
from workbench.session.steps import Reply
from workbench.session.tree import Session

SEED = int(os.environ.get("SEED", "0"))
MODELS = {"messages": "claude-sonnet-5-6", "chat": "openai:small", "responses": "openai-responses:small"}

# Counted back from the newest. Moves never depend on the state, since the order of parallel results is not ours.
picks = st.integers(0, 11)


def picked(items, pick):
    if not items:
        raise InputError("There is nothing to pick.")
    return items[-1 - pick % len(items)]


def was_asked_for(step):
    return isinstance(step, Reply) and step.origin == "live"


def check_the_file_is_the_session(session):
    again = Session.read(session.file)
    assert (again.steps, again.head, again.problems) == (session.steps, session.head, [])
    assert [each.steps for each in again.branches] == [each.steps for each in session.branches]
    assert again.writes.unfinished == session.writes.unfinished


def play(machine, world, *, sequences, moves):
    """Play sequences in a world, close it, and return the kinds of event that they reached."""
    config = settings(
        max_examples=int(os.environ.get("SEQUENCES", sequences)),
        stateful_step_count=moves,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # a sequence is short, and shrinking one through real processes is not
        suppress_health_check=list(HealthCheck),
    )
    try:
        run_state_machine_as_test(seed(SEED)(lambda: machine(world)), settings=config)
    finally:
        world.close()
        print(dict(sorted(world.seen.items())))
    return set(+world.seen)
