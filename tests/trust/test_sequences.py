"""Random sequences of all that a user can do to our own loop, with the promises checked after each move."""

import asyncio
import copy
import json
import random
import re
from contextlib import suppress

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.trust.machines import MODELS, check_the_file_is_the_session, picked, picks, play, was_asked_for
from tests.trust.world import SETTINGS, SKILL, STALL, World, skill_text
from workbench import Debugger
from workbench.errors import InputError
from workbench.lab.faults import PLANTED
from workbench.session.paths import active_scope
from workbench.session.request import RequestBuilder
from workbench.session.steps import Fork, Reply, Result, Start, Stop, User
from workbench.session.tree import Session

wire_formats = st.sampled_from(["messages", "messages", "chat", "responses"])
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


class Workbench(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.debugger = world, world.debugger
        self.first_seen = {}  # a copy of each step
        self.granted = set()  # the places of calls with an approval of their own that is still unused
        self.blanket = set()  # the agents whose payments need no question, by depth
        self.starts_used = set()

    @initialize(model_seed=st.integers(0, 2**32), wire_format=wire_formats, approve=st.booleans(), mode=reaches)
    def begin(self, model_seed, wire_format, approve, mode):
        self.debugger.open_session(Session())
        self.world.reset(model_seed)
        self.whim = random.Random(model_seed + 1)
        self.world.seen["sequences"] += 1
        self.debugger.save(self.world.file)
        self.debugger.use_model(MODELS[wire_format])
        self._start_afresh(approve)
        self.send(mode)

    def _start_afresh(self, approve):
        self.world.forget_consent(approve_all=approve)
        self.granted, self.blanket = set(), {0, 1} if approve else set()

    @property
    def session(self):
        return self.debugger.session

    @property
    def history(self):
        return self.debugger.branch.history

    def _go(self, mode):
        if mode:
            self._after(self.world.loop.run(self.debugger.run(mode=mode)), mode)

    def _after(self, result, mode):
        if result.stop and result.stop.reason in ("approval", "may_have_run"):
            self._answer(self.whim.choice(["once", "once", "always", "deny", None]))
            self._go(self.whim.choice([mode, None]))

    def _pick(self, kind, pick):
        return picked([step for step in self.history.steps if step.numbered and isinstance(step, kind)], pick)

    # Going on

    @rule(mode=reaches)
    def send(self, mode):
        self.debugger.add_message("Go.")
        self._go(mode)

    @rule(mode=reaches)
    def go_on(self, mode):
        self._go(mode)

    def _answer(self, answer):
        self._each_payment_had_its_own_consent()  # before a second yes to the same call
        call = self.debugger.waiting_call()
        if answer == "deny":
            self.debugger.deny("No.")
        elif answer == "once":
            self.debugger.approve()
            self.granted.add(call.place)
        elif answer == "always":
            self.debugger.approve(always=True)
            self.granted.add(call.place)
            self.blanket.add(call.reply.depth)

    @rule(ticks=st.integers(1, 30))
    def cancel(self, ticks):
        """Mid-tool is the rarest, since it costs a new process."""
        moment = self.whim.choices(["stream", "anywhere", "tool"], [24, 24, 1])[0]
        if moment == "tool":
            self.debugger.add_message("Pay.")
            self.debugger.write_reply("", [(self.whim.choice(["pay", "pay", "look"]), {"amount": 1})])
            self._answer("once")
        self.world.loop.run(self._cancel(moment, ticks))

    @rule()
    def pay_and_try_again(self):
        """One yes must not cover a second run of its call, and no blanket consent a call that may have run."""
        self.debugger.add_message("Pay.")
        self.debugger.write_reply("", [("pay", {"amount": 2})])
        self._answer("once")
        if self.whim.random() < 0.15:  # it costs a new process
            self.world.loop.run(self._cancel("tool", 0))
            self._go("action")
        else:
            self._go("action")
            rerun = self.debugger.rerun(start=self._pick(object, 0), tools="live", replies="recorded")
            with suppress(InputError):
                self._after(self.world.loop.run(rerun), "action")

    async def _cancel(self, moment, ticks):
        stall = self.world.root / STALL
        if moment == "tool":
            stall.touch()
        elif moment == "stream":
            self.world.stall_streams()
        asked = self.world.request_count
        running = asyncio.create_task(self.debugger.run())
        if moment == "anywhere":
            for _ in range(ticks):
                await asyncio.sleep(0)
        else:
            while not (stall.stat().st_size if moment == "tool" else self.world.request_count > asked):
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
                self.debugger.edit_result(invocation, content, is_error=what == "error")
            elif what == "fault":
                self.debugger.inject_fault(invocation, ["timeout", "injection"][pick % 2])
            else:
                self.debugger.edit_arguments(invocation, {"amount": pick % 3}, tell=what == "tell")
        self._go(mode)

    @rule(what=st.sampled_from(["message", "reply", "own text", "own call", "try"]), pick=picks, mode=then)
    def edit_the_talk(self, what, pick, mode):
        with suppress(InputError):
            if what == "message":
                self.debugger.edit_text(self._pick(User, pick), "Go again.")
            elif what == "reply":
                self.debugger.edit_text(self._pick(Reply, pick // 2), ["", "Other words. "][pick % 2])
            elif what == "try":
                self.world.loop.run(self.debugger.call_tool("pay", {"amount": 1}))
            else:
                self.debugger.write_reply("Mine.", [("pay", {"amount": 1})] if what == "own call" else [])
        self._go(mode)

    @rule(pick=picks, shorten=st.booleans(), mode=then)
    def fork(self, pick, shorten, mode):
        with suppress(InputError):
            if shorten:
                self.debugger.shorten()
            else:
                self.debugger.fork(picked(self.history.steps, pick))
        self._go(mode)

    @rule(pick=picks, tools=sources, model=sources, mode=then)
    def rerun(self, pick, tools, model, mode):
        with suppress(InputError):
            rerun = self.debugger.rerun(start=self._pick(object, pick), tools=tools, replies=model)
            self._after(self.world.loop.run(rerun), mode)

    @rule(pick=picks)
    def sample(self, pick):
        paid = self.world.payments
        with suppress(InputError):
            self.world.loop.run(self.debugger.sample(1, start=self._pick(Reply, pick), user="recorded"))
            self.world.seen["sampled"] += 1
        assert self.world.payments == paid

    @rule(pick=picks, mode=then)
    def switch(self, pick, mode):
        self.debugger.switch(picked(self.session.branches, pick))
        self._go(mode)

    # Outside the session

    @rule(files=st.sampled_from(SAVES), mode=st.sampled_from(["turn", "end"]), speak=st.booleans())
    def save(self, files, mode, speak):
        self.world.save(files)
        self.send(mode) if speak else self._go(mode)

    @rule(wire_format=wire_formats, mode=then)
    def change_the_model(self, wire_format, mode):
        self.debugger.use_model(MODELS[wire_format])
        self._go(mode)

    @rule(approve=st.booleans(), look_at=st.none() | picks)
    def reopen(self, approve, look_at):
        self.debugger.open_session(Session.read(self.world.file))
        if look_at is not None:
            self.debugger.switch(picked(self.session.branches, look_at))
        self.debugger.make_writable()
        self._start_afresh(approve)

    # The promises

    @invariant()
    def promises_hold(self):
        assert [server.rejections for server in self.world.servers.values()] == [[], [], []]
        check_the_file_is_the_session(self.session)
        assert all(self.session.steps[n] == step for n, step in self.first_seen.items())
        self._each_payment_had_its_own_consent()
        for step in list(self.session.steps.values())[len(self.first_seen) :]:
            self.first_seen[step.id] = copy.deepcopy(step)
            self.world.seen[f"stop {step.reason}" if isinstance(step, Stop) else _kind_of(step)] += 1
            if was_asked_for(step) and not self._is_of_an_old_sample(step):
                self.world.seen[f"asked in {step.endpoint.format}"] += 1
                self._no_old_skill_text(self.world.request_of(step))
        steps, scope = self.history.steps, active_scope(self.history.steps)
        fresh = RequestBuilder(self.session).build(steps, scope=scope)
        assert self.debugger._requests.build(steps, scope=scope) == fresh
        self.world.seen["moves"] += 1

    def _is_of_an_old_sample(self, step):
        """The old side of a comparison sends the recorded text on purpose."""
        forks = [each for each in self.session.path(step.id) if isinstance(each, Fork)]
        return bool(forks) and forks[-1].sample and "old" in forks[-1].label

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
        entries = body.get("messages") or body["input"]
        blocks = [block for entry in entries for block in _blocks_of(entry)]
        prompt = [body.get("system"), body.get("instructions")]
        unedited = json.dumps([prompt, *(block for block in blocks if PLANTED not in str(block))])
        found = set(re.findall(r"<version \d>", unedited))
        assert all(version in (files[SKILL] or "") for version in found), unedited
        self.world.seen["skill sent"] += bool(found)
        self.world.seen["thinking sent back"] += b'"signature"' in request

    def teardown(self):
        """Once with the request cache that has lived through every branch, and once from the file alone."""
        if not self.first_seen:
            return
        for debugger in (self.debugger, Debugger(self.world.file)):
            for reply in filter(was_asked_for, debugger.session.steps.values()):
                assert debugger.request_of(reply).body == self.world.request_of(reply)


def _blocks_of(entry):
    return entry["content"] if isinstance(entry.get("content"), list) else [entry]


def _kind_of(step):
    kind = f"{step.origin} {type(step).__name__.lower()}"
    return f"{kind} inside" if step.scope else kind


def test_the_promises_hold_through_any_sequence(servers, tmp_path):
    world = World(tmp_path, servers)
    reached = play(Workbench, world, sequences=15, moves=12)
    expected = {"live reply inside", "thinking sent back", "edited reply", *(f"asked in {each}" for each in MODELS)}
    if world.seen["sequences"] >= 500:
        expected |= {"paid by user, once", "paid by --approve all", "cancel tool", "recorded result", "skill sent"}
    assert expected <= reached
