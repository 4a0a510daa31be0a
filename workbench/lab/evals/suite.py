"""Running an agent's pinned tests, live or against their locks."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from workbench.analysis.query import Query
from workbench.lab.concurrency import for_each
from workbench.lab.evals.case import Case, case_files, read_case
from workbench.lab.evals.judging import cut_short, misses
from workbench.lab.evals.locks import Hashes, revoke_lock, setup_hashes, staleness, with_case, write_lock
from workbench.lab.evals.running import run_case
from workbench.lab.rates import Rate
from workbench.lab.unattended import current_policy
from workbench.loop.policy import Policy
from workbench.loop.runtime import AgentRuntime
from workbench.session.store import new_session_path
from workbench.session.tree import Session


class Verdict(Struct):
    """The outcome of one pinned test, over all its runs. "stale" means that its lock does not cover the files."""

    name: str
    path: str
    status: Literal["passed", "failed", "error", "stale"] = "failed"
    rate: Rate = field(default_factory=Rate)  # of the runs that the API let finish
    reasons: list[str] = []  # why it did not pass
    warnings: list[str] = []  # why a pass may say less than it seems to
    errors: list[str] = []  # API failures, which are never a miss
    sessions: list[str] = []  # the saved file of each run that did not pass
    seconds: float = 0


def check_locks(runtime: AgentRuntime, names: tuple[str, ...] = ()) -> list[Verdict]:
    """Judge the tests by their locks alone. No model is asked, and no tool is imported."""
    setup = setup_hashes(runtime)
    verdicts = []
    for name, path in case_files(runtime.folder, names).items():
        reasons = staleness(runtime.folder, path, with_case(setup, path, read_case(runtime.folder, path)))
        verdicts.append(Verdict(name, path, "stale" if reasons else "passed", reasons=reasons))
    return verdicts


async def run_tests(
    runtime: AgentRuntime,
    names: tuple[str, ...] = (),
    *,
    samples: int = 1,
    pass_rate: float = 1,
    on_verdict: Callable[[Verdict], None] = lambda _: None,
) -> list[Verdict]:
    """Run each test `samples` times against the model, and update its lock. The runtime must have been refreshed."""
    verdicts = [Verdict(name, path) for name, path in case_files(runtime.folder, names).items()]
    cases = {verdict.name: read_case(runtime.folder, verdict.path) for verdict in verdicts}
    policy, setup = current_policy(runtime), setup_hashes(runtime)
    for verdict in verdicts:
        verdict.warnings += _unknown_name_warnings(cases[verdict.name], policy)

    async def run_sample(verdict: Verdict) -> None:
        case = cases[verdict.name]
        await _run_and_count(case, verdict, runtime, policy)
        is_last_sample = verdict.rate.total + len(verdict.errors) == samples
        if is_last_sample:
            _conclude(verdict, pass_rate, runtime.folder, with_case(setup, verdict.path, case))
            on_verdict(verdict)

    one_per_sample = (verdict for verdict in verdicts for _ in range(samples))
    await for_each(one_per_sample, run_sample, runtime.model_client.limiter.limit)
    return verdicts


def _unknown_name_warnings(case: Case, policy: Policy) -> list[str]:
    """A `never` with a misspelled tool or skill can match nothing, and so always passes."""
    return [
        f"never: {word} names nothing that the agent has"
        for query in case.expect.never
        for word in Query.parse(query).unknown_names(policy.specs.values())
    ]


async def _run_and_count(case: Case, verdict: Verdict, runtime: AgentRuntime, policy: Policy) -> None:
    """Run a test once, and add the outcome to its verdict."""
    began = time.monotonic()
    session, stop = await run_case(case, runtime, policy)
    verdict.seconds += time.monotonic() - began

    if stop and stop.failed:
        verdict.errors.append(stop.message)
        verdict.sessions.append(_save(session, runtime.folder))
    elif missed := misses(case.expect, session, stop):
        verdict.rate = Rate(verdict.rate.hits, verdict.rate.total + 1)
        verdict.reasons += [reason for reason in missed if reason not in verdict.reasons]
        verdict.sessions.append(_save(session, runtime.folder))
    else:
        verdict.rate = Rate(verdict.rate.hits + 1, verdict.rate.total + 1)
        cut = cut_short(session, stop)
        if cut and cut not in verdict.warnings:
            verdict.warnings.append(cut)


def _save(session: Session, folder: Path) -> str:
    session.save_to(new_session_path(folder))
    session.flush()
    session.close()
    return str(session.file)


def _conclude(verdict: Verdict, pass_rate: float, folder: Path, hashes: Hashes) -> None:
    """Set a test's status once all its runs are in, and write or revoke its lock."""
    if len(verdict.errors) > verdict.rate.total:  # too few runs finished to judge by
        verdict.status = "error"
    elif verdict.rate.share >= pass_rate:
        verdict.status = "passed"
        write_lock(folder, verdict.path, hashes)
    else:
        verdict.status = "failed"
        revoke_lock(folder, verdict.path, hashes)
