"""Another program's run is recorded, its files are edited at random, and each rerun sends what the program would."""

import asyncio
import copy
import json
import re
import shlex
import shutil
from collections import Counter

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.support.api import Say, call, error, text
from tests.trust.machines import MODELS, check_the_file_is_the_session, picked, picks, play, was_asked_for
from tests.trust.program import CONSTANT, CUT, FILES, LAYOUTS, STYLE, TEMPLATE, WORK, Project, run_program, texts_in
from workbench import Debugger
from workbench.proxy.options import AttachOptions

files = st.sampled_from(FILES)
# A rerun asks for a stream, and has a conversation of its own.
MAY_DIFFER = {"stream", "stream_options", "system", "instructions", "messages", "input"}


class ProgramWorld:
    """A model that reads the files of its plan, one in each reply, and then answers."""

    def __init__(self, root, servers):
        self.folder, self.servers = root / "project", servers
        self.seen, self.loop = Counter(), asyncio.Runner()
        self.plan, self.endings = [], []
        for server in servers.values():
            server.model = lambda body, server=server: self._answer(body, server)

    def _answer(self, body, server):
        position = next(n for n, each in enumerate(server.requests) if each is body)
        usage = {"input_tokens": position, "output_tokens": 1}
        unread = self.plan[len(texts_in(body)) - 2 :]
        if unread:
            return Say([call("read", path=unread[0])], usage=usage)
        ending = self.endings.pop() if self.endings else "Done."
        if ending == "failure":
            return error(400, "invalid_request_error", "Not today.")
        return Say([call("read", path="unknown.txt") if ending == "new call" else text(ending)], usage=usage)

    async def record(self, project, wire_format):
        async with Debugger.attach(AttachOptions(folder=self.folder, save=self.folder / "run.jsonl")) as debugger:
            variables = dict(each.split("=", 1) for each in shlex.split(debugger.program.export_line)[1:])
            url = variables["ANTHROPIC_BASE_URL" if wire_format == "messages" else "OPENAI_BASE_URL"]
            await asyncio.to_thread(run_program, project, wire_format, url)

    def close(self):
        self.loop.close()


class ProgramRuns(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.debugger = world, None
        self.gone = set()
        self.first_seen = {}

    @initialize(seed=st.integers(0, 2**32), wire_format=st.sampled_from(list(MODELS)))
    def begin(self, seed, wire_format):
        world = self.world
        shutil.rmtree(world.folder, ignore_errors=True)
        self.project, self.server = Project(world.folder, seed), world.servers[wire_format]
        self.server.requests.clear()
        self.server.raw_requests.clear()
        world.plan = self.project.random.sample(list(LAYOUTS), 3)
        self.sources = {TEMPLATE, CONSTANT, STYLE, *world.plan} - {WORK}
        world.loop.run(world.record(self.project, wire_format))
        self.recorded = self.server.requests[-1]
        self.recorded_work = self.project.read(WORK)
        self.debugger = Debugger(world.folder / "run.jsonl", agent=world.folder)
        self.whole_runs = [1]  # the numbers of the branches that reached their answer
        world.seen.update(["sequences", wire_format])
        self.edit_and_rerun(0)

    # The files

    @rule(pick=picks)
    def edit_and_rerun(self, pick):
        self.edit()
        self.rerun(pick)

    @rule()
    def edit(self):
        random = self.project.random
        for file in random.choices([*sorted(self.sources), WORK], k=3):
            how = random.choice(["change", "add", "remove", "swap"])
            self._edit_file(file, how, random.randrange(12), as_windows=random.random() < 0.3)

    def _edit_file(self, file, how, pick, *, as_windows):
        lines = self.project.lines[file]
        position = pick % len(lines)
        if how == "add":
            lines.insert(pick % (len(lines) + 1), self.project.new_line())
        elif how == "swap":
            lines[position], lines[position - 1] = lines[position - 1], lines[position]
        elif how == "remove" and len(lines) > 1:
            del lines[position]
        else:
            lines[position] = self.project.new_line()
        self.project.save(file, as_windows=as_windows)
        self.world.seen[f"edited {file}"] += 1

    @rule(file=files, keep=st.booleans(), pick=picks)
    def move_or_delete(self, file, keep, pick):
        path = self.world.folder / file
        if keep:
            path.replace(path.with_stem("moved"))
        else:
            path.unlink()
        self.gone.add(file)
        self.rerun(pick)
        self.project.save(file)
        self.gone.remove(file)

    @rule()
    def reopen(self):
        self.world.loop.run(self.debugger.close())
        self.debugger = Debugger(self.world.folder / "run.jsonl", agent=self.world.folder)

    # The runs

    def rerun(self, pick):
        asked = len(self.server.requests)
        result = self.world.loop.run(self.debugger.rerun(branch=picked(self.whole_runs, pick)))
        missing = self.gone & self.sources
        for body in self.server.requests[asked:]:
            self._check_is_todays(body)
        if missing:
            assert result.stop and any(file in result.stop.message for file in missing), result
            self.world.seen["named a missing file"] += 1
        else:
            assert result.answer == "Done.", result.stop
            assert self.debugger.stale_replies() == []
            self.whole_runs.append(self.debugger.branch_number(result.branch))

    def _check_is_todays(self, body):
        """The texts are those that the program would send today, and all else is as recorded."""
        assert _other_fields(body) == _other_fields(self.recorded)
        prompt, message, *results = texts_in(body)
        assert (prompt, message) == (self.project.prompt(), self.project.message())
        assert self.gone.isdisjoint([TEMPLATE, CONSTANT, STYLE])
        for file, result in zip(self.world.plan, results, strict=False):
            if file == WORK:
                assert result == self.recorded_work
                continue
            assert file not in self.gone
            if file == CUT:  # where the program would cut today's text cannot be known
                assert all(rule in self.project.text_of(CUT) for rule in re.findall(r"<\d+>", result)), result
            else:  # a recording with no such character does not show whether the tool would escape one
                assert result.replace("\\u20ac", "€") == self.project.read(file).replace("\\u20ac", "€")

    @rule(endings=st.lists(st.sampled_from(["Yes.", "No.", "failure", "new call"]), min_size=4, max_size=4))
    def sample(self, endings):
        """A trial that fails, or is cut before it has spoken, is neither a hit nor a miss."""
        self.world.endings = list(endings)
        last_reply = [step for step in self.debugger.get_branch(1).history.steps if was_asked_for(step)][-1]
        sampling = self.world.loop.run(self.debugger.sample(2, query="said:Yes", start=last_reply, branch=1))
        given = Counter(endings[len(self.world.endings) :])
        self.world.endings = []
        assert sum(side.rate.hits for side in sampling.sides) == given["Yes."]
        assert sum(side.rate.total for side in sampling.sides) == given["Yes."] + given["No."]
        if given["new call"] or given["failure"] > 2:
            assert sampling.inconclusive
            self.world.seen["inconclusive"] += 1

    @invariant()
    def nothing_is_lost_and_each_request_is_shown_as_sent(self):
        session = self.debugger.session
        check_the_file_is_the_session(session)
        assert all(session.steps[n] == step for n, step in self.first_seen.items())
        for step in list(session.steps.values())[len(self.first_seen) :]:
            self.first_seen[step.id] = copy.deepcopy(step)
        self.world.seen["moves"] += 1

    def teardown(self):
        if self.debugger:
            self.world.loop.run(self.debugger.close())
            again = Debugger(self.debugger.file)
            for reply in filter(was_asked_for, again.session.steps.values()):
                assert json.loads(again.request_of(reply).body) == self.server.requests[reply.usage["input_tokens"]]


def _other_fields(body):
    return {name: value for name, value in body.items() if name not in MAY_DIFFER}


def test_another_programs_rerun_follows_any_sequence_of_edits(servers, tmp_path):
    reached = play(ProgramRuns, ProgramWorld(tmp_path, servers), sequences=8, moves=8)
    assert {*MODELS, "named a missing file", "inconclusive"} <= reached
