"""Running an agent's pinned tests, live or against their locks."""

import time
from collections.abc import Callable
from itertools import product
from typing import Literal

from msgspec import Struct, field

from workbench.analysis.query import Query
from workbench.lab.concurrency import for_each
from workbench.lab.evals.case import case_files, read_case
from workbench.lab.evals.judging import cut_short, misses, run_case
from workbench.lab.evals.locks import revoke_lock, setup_hashes, staleness, with_case, write_lock
from workbench.lab.rates import Rate
from workbench.lab.unattended import current_policy
from workbench.loop.runtime import AgentRuntime
from workbench.session.store import new_session_path


class Verdict(Struct):
    name: str
    path: str
    status: Literal["passed", "failed", "error", "stale"] = "failed"
    rate: Rate = field(default_factory=Rate)  # of the runs that the API let finish
    reasons: list[str] = []
    warnings: list[str] = []  # why a pass may say less than it seems to
    errors: list[str] = []  # API failures, which are never a miss
    sessions: list[str] = []  # one for each run that did not pass
    seconds: float = 0


def check_locks(runtime: AgentRuntime, names: tuple[str, ...] = ()) -> list[Verdict]:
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
    """Run each case `samples` times on a refreshed bench. One that passes gets a new lock."""
    verdicts = [Verdict(name, path) for name, path in case_files(runtime.folder, names).items()]
    cases = {verdict.name: read_case(runtime.folder, verdict.path) for verdict in verdicts}
    policy, setup = current_policy(runtime), setup_hashes(runtime)
    for verdict in verdicts:
        queries = map(Query.parse, cases[verdict.name].expect.never)
        unknown = [word for query in queries for word in query.unknown_names(policy.specs.values())]
        verdict.warnings += [f"never: {word} names nothing that the agent has" for word in unknown]

    async def run_once(turn: tuple[Verdict, int]) -> None:
        verdict, case = turn[0], cases[turn[0].name]
        began = time.monotonic()
        session, stop = await run_case(case, runtime, policy)
        verdict.seconds += time.monotonic() - began
        if stop and stop.failed:
            verdict.errors.append(stop.message)
            passed = False
        else:
            missed = misses(case.expect, session, stop)
            passed = not missed
            verdict.rate = Rate(verdict.rate.hits + passed, verdict.rate.total + 1)
            verdict.reasons += [reason for reason in missed if reason not in verdict.reasons]
        if passed and (cut := cut_short(session, stop)) and cut not in verdict.warnings:
            verdict.warnings.append(cut)
        if not passed:
            session.save_to(new_session_path(runtime.folder))
            session.flush()
            session.close()
            verdict.sessions.append(str(session.file))
        if verdict.rate.total + len(verdict.errors) == samples:
            hashes = with_case(setup, verdict.path, case)
            if len(verdict.errors) > verdict.rate.total:  # too few runs finished to judge by
                verdict.status = "error"
            elif verdict.rate.share >= pass_rate:
                verdict.status = "passed"
                write_lock(runtime.folder, verdict.path, hashes)
            else:
                revoke_lock(runtime.folder, verdict.path, hashes)
            on_verdict(verdict)

    await for_each(product(verdicts, range(samples)), run_once, runtime.agent.settings.concurrency)
    return verdicts
