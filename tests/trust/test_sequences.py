"""Random sequences of all that a user can do, with the promises checked after each move.

For a long run: SEQUENCES=10000 pytest tests/trust/test_sequences.py --timeout 0 -s
"""

import asyncio
import copy
import json
import os
import random
import re
from contextlib import suppress

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tests.trust.world import SETTINGS, SKILL, STALL, World, skill_text
from workbench.errors import InputError
from workbench.lab.faults import PLANTED, inject
from workbench.lab.rerun import fork_to_rerun
from workbench.loop.consent import Consent
from workbench.loop.runner import Runner
from workbench.session import edits
from workbench.session.paths import active_scope
from workbench.session.request import RequestBuilder
from workbench.session.steps import Fork, Reply, Result, Start, Stop, User
from workbench.session.tree import Session

SEQUENCES = int(os.environ.get("SEQUENCES", "25"))
SEED = int(os.environ.get("SEED", "0"))

# Counted back from the newest. Moves never depend on the state, since the order of parallel results is not ours.
picks = st.integers(0, 11)
reaches = st.sampled_from(["action", "turn", "end"])
then = st.sampled_from(["end", "turn", None])
sources = st.sampled_from(["recorded", "live"])
SAVES = [
    *({SKILL: skill_text(version)} for version in range(3)),
    {SKILL: None},
    *({"prompts/system.md": f"Prompt {version}."} for version in range(2)),
    *({"workbench.toml": f'{SETTINGS}[skills]\nrules = "{mode}"'} for mode in ("always", "off", "on-demand")),
    {"agents/helper/prompts/system.md": "You assist kindly."},
]


def picked(items, pick):
    if not items:
        raise InputError("There is nothing to pick.")
    return items[-1 - pick % len(items)]


class Workbench(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.runtime = world, world.runtime
        self.session = Session()
        self.first_seen = {}  # a copy of each step
        self.granted = set()  # the places of calls with an approval of their own that is still unused
        self.blanket = set()  # the agents whose payments need no question, by depth
        self.starts_used = set()

    @initialize(model_seed=st.integers(0, 2**32), approve=st.booleans(), mode=reaches)
    def begin(self, model_seed, approve, mode):
        self.world.reset(model_seed)
        self.whim = random.Random(model_seed + 1)
        self.world.seen["sequences"] += 1
        self.session.save_to(self.world.file)
        self._start_afresh(approve)
        self.send(mode)

    def _start_afresh(self, approve):
        self.runtime.consent = Consent(approved={"all"} if approve else set())
        self.granted, self.blanket = set(), {0, 1} if approve else set()

    @property
    def runner(self):
        """One for the whole session, so that its request cache is put to the test across branches."""
        if self._runner is None or self._runner.session is not self.session:
            self._runner = Runner(self.session, self.runtime, self.session.branch)
        self._runner.branch, self._runner.runtime = self.session.branch, self.runtime
        return self._runner

    _runner = None

    @property
    def history(self):
        return self.session.branch.history

    def _go(self, mode):
        stop = mode and self.world.loop.run(self.runner.run(mode))
        if stop and stop.reason in ("approval", "may_have_run"):
            self._answer(self.whim.choice(["once", "once", "always", "deny", None]))
            self._go(self.whim.choice([mode, None]))

    def _pick(self, kind, pick):
        return picked([step for step in self.history.steps if step.numbered and isinstance(step, kind)], pick)

    # Going on

    @rule(mode=reaches)
    def send(self, mode):
        self.runner.send("Go.")
        self._go(mode)

    @rule(mode=reaches)
    def go_on(self, mode):
        self._go(mode)

    def _answer(self, answer):
        call = self.runner.waiting_call()
        if answer == "deny":
            self.runner.deny(call, "No.")
        elif answer == "once":
            self.runtime.consent.allow_once(call)
            self.granted.add(call.place)
        elif answer == "always":
            self.runtime.consent.allow_always(call, self.history)
            self.granted.add(call.place)
            self.blanket.add(call.reply.depth)

    @rule(ticks=st.integers(1, 30))
    def cancel(self, ticks):
        """Mid-tool is the rarest, since it costs a new process."""
        moment = self.whim.choices(["stream", "anywhere", "tool"], [12, 12, 1])[0]
        if moment == "tool":
            self.runner.send("Pay.")
            edits.write_reply(
                self.session, self.session.branch, "", [(self.whim.choice(["pay", "pay", "look"]), {"amount": 1})]
            )
            self._answer("once")
        self.world.loop.run(self._cancel(moment, ticks))

    async def _cancel(self, moment, ticks):
        stall = self.world.root / STALL
        if moment == "tool":
            stall.touch()
        elif moment == "stream":
            self.world.stall_streams()
        asked = len(self.world.api.requests)
        running = asyncio.create_task(self.runner.run())
        if moment == "anywhere":
            for _ in range(ticks):
                await asyncio.sleep(0)
        else:
            while not (stall.stat().st_size if moment == "tool" else len(self.world.api.requests) > asked):
                if (await asyncio.wait([running], timeout=0.001))[0]:
                    break
        self.world.seen[f"cancel {moment}"] += running.cancel()
        with suppress(asyncio.CancelledError):
            await running
        self.world.release()

    # Changing the past

    @rule(what=st.sampled_from(["result", "error", "fault", "arguments", "tell"]), pick=picks, mode=then)
    def edit_a_call(self, what, pick, mode):
        with suppress(InputError):
            invocation = picked(self.history.invocations, pick)
            if what in ("result", "error"):
                content = ["", f"{PLANTED} {skill_text(0)}"][pick % 2]
                edits.edit_result(self.session, self.session.branch, invocation, content, is_error=what == "error")
            elif what == "fault":
                inject(self.session, self.session.branch, invocation, ["timeout", "injection"][pick % 2])
            else:
                edits.edit_arguments(
                    self.session, self.session.branch, invocation.call, {"amount": pick % 3}, tell=what == "tell"
                )
        self._go(mode)

    @rule(what=st.sampled_from(["message", "reply", "own text", "own call", "try"]), pick=picks, mode=then)
    def edit_the_talk(self, what, pick, mode):
        with suppress(InputError):
            if what == "message":
                edits.edit_message(self.session, self.session.branch, self._pick(User, pick), "Go again.")
            elif what == "reply":
                edits.edit_reply_text(
                    self.session, self.session.branch, self._pick(Reply, pick // 2), ["", "Other words. "][pick % 2]
                )
            elif what == "try":
                edits.try_tool(self.session, self.session.branch, "pay", {"amount": 1})
            else:
                edits.write_reply(
                    self.session, self.session.branch, "Mine.", [("pay", {"amount": 1})] * (what == "own call")
                )
        self._go(mode)

    @rule(pick=picks, shorten=st.booleans(), mode=then)
    def fork(self, pick, shorten, mode):
        with suppress(InputError):
            if shorten:
                edits.shorten_oldest_results(self.session, self.session.branch)
            else:
                edits.fork(self.session, self.session.branch, picked(self.history.steps, pick).id, Fork())
        self._go(mode)

    @rule(pick=picks, tools=sources, model=sources, mode=then)
    def rerun(self, pick, tools, model, mode):
        with suppress(InputError):
            fork_to_rerun(self.session, self.session.branch, self._pick(object, pick), tools=tools, model=model)
        self._go(mode)

    @rule(pick=picks, mode=then)
    def switch(self, pick, mode):
        self.session.switch(picked(self.session.branches, pick))
        self._go(mode)

    # Outside the session

    @rule(files=st.sampled_from(SAVES), mode=st.sampled_from(["turn", "end"]), speak=st.booleans())
    def save(self, files, mode, speak):
        self.world.save(files)
        self.send(mode) if speak else self._go(mode)

    @rule(approve=st.booleans(), look_at=st.none() | picks)
    def reopen(self, approve, look_at):
        self.session.close()
        self.session = Session.read(self.world.file)
        if look_at is not None:
            self.session.switch(picked(self.session.branches, look_at))
        self.session.take_over()
        self._start_afresh(approve)

    # The promises

    @invariant()
    def promises_hold(self):
        assert self.world.api.rejections == []
        self._the_file_is_the_session()
        self._each_payment_had_its_own_consent()
        for step in list(self.session.steps.values())[len(self.first_seen) :]:
            self.first_seen[step.id] = copy.deepcopy(step)
            self.world.seen[f"stop {step.reason}" if isinstance(step, Stop) else _kind_of(step)] += 1
            if _was_asked_for(step):
                self._no_old_skill_text(self.world.request_of(step))
        steps, scope = self.history.steps, active_scope(self.history.steps)
        fresh = RequestBuilder(self.session).build(steps, scope=scope)
        assert self.runner.requests.build(steps, scope=scope) == fresh
        self.world.seen["moves"] += 1

    def _the_file_is_the_session(self):
        session, again = self.session, Session.read(self.world.file)
        assert (again.steps, again.head, again.problems) == (session.steps, session.head, [])
        assert [each.steps for each in again.branches] == [each.steps for each in session.branches]
        assert again.writes.unfinished == session.writes.unfinished
        assert all(session.steps[n] == step for n, step in self.first_seen.items())

    def _each_payment_had_its_own_consent(self):
        for amount, record in self.world.payments[len(self.starts_used) :]:
            assert record["kind"] == "start" and record["id"] not in self.starts_used
            self.starts_used.add(record["id"])
            start = self.session.steps[record["id"]]
            call = self.session.call_of(start)
            assert call.input == {"amount": amount}
            self.world.seen[f"paid by {start.consent}"] += 1
            if call.place in self.granted:
                self.granted.remove(call.place)
                continue
            assert start.depth in self.blanket
            self._blanket_consent_may_cover(start, call)

    def _blanket_consent_may_cover(self, start, call):
        """Not a call that may have run, and not one that has, unless live tools were asked for."""
        earlier = [step for step in self.session.steps.values() if step.id < start.id]
        starts = [step for step in earlier if isinstance(step, Start) and self.session.call_of(step).key == call.key]
        for each in starts:
            place = self.session.call_of(each).place
            if place == call.place or each is starts[-1]:
                results = (step for step in earlier if isinstance(step, Result) and step.id > each.id)
                settling = (step for step in results if step.outcome == "answered" and not step.source)
                assert any(self.session.call_of(step).place == place for step in settling), "it may have run"
            if place == call.place and self.session.steps[each.id + 1].origin == "live":
                forks = [step for step in self.session.path(start.id) if isinstance(step, Fork)]
                ran = isinstance(self.session.steps[each.id + 1], Result)
                assert not ran or (forks and forks[-1].tools == "live"), "this very call has been paid"

    def _no_old_skill_text(self, request):
        body, files = json.loads(request), self.world.files
        blocks = [block for message in body["messages"] for block in message["content"]]
        unedited = json.dumps([body.get("system"), *(block for block in blocks if PLANTED not in str(block))])
        found = set(re.findall(r"<version \d>", unedited))
        assert all(version in (files[SKILL] or "") for version in found), unedited
        self.world.seen["skill sent"] += bool(found)
        self.world.seen["thinking sent back"] += b'"signature"' in request

    def teardown(self):
        self.session.close()
        for reply in filter(_was_asked_for, self.session.steps.values()):
            for builder in (self.runner.requests, RequestBuilder(self.session)):
                assert builder.sent_for(reply).body == self.world.request_of(reply)


def _was_asked_for(step):
    return isinstance(step, Reply) and step.origin == "live"


def _kind_of(step):
    return f"{step.origin} {type(step).__name__.lower()}{' inside' * bool(step.scope)}"


def test_the_promises_hold_through_any_sequence(api, tmp_path):
    world = World(tmp_path, api)
    config = settings(
        max_examples=SEQUENCES,
        stateful_step_count=12,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # a sequence is short, and shrinking one through real processes is not
        suppress_health_check=list(HealthCheck),
    )
    try:
        run_state_machine_as_test(seed(SEED)(lambda: Workbench(world)), settings=config)
    finally:
        world.close()
    print(dict(sorted(world.seen.items())))
    reached = {"live reply inside", "thinking sent back", "edited reply"}
    if SEQUENCES >= 500:
        reached |= {"paid by user, once", "paid by --approve all", "cancel tool", "recorded result", "skill sent"}
    assert reached <= set(+world.seen)
