"""Finding the spans of a session's steps: of the old ones when first asked, and of each new one as it is added."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from itertools import islice
from typing import NamedTuple

from msgspec import structs

from workbench.agent.folder import Agent
from workbench.session.spans import Span, SpanPlace, holder_of
from workbench.session.spec import AgentSpec
from workbench.session.steps import Content, Notice, Reply, Result, Setup, Step, User
from workbench.session.tree import Session
from workbench.session.wrappers import command_arguments, command_name
from workbench.sources.codex import codex_spans
from workbench.sources.content import content_spans
from workbench.sources.files import SourceFiles
from workbench.sources.frontmatter import as_the_recording_shows
from workbench.sources.index import ContentIndex
from workbench.sources.omissions import omitted_spans
from workbench.sources.reads import own_result_spans, program_result_spans
from workbench.sources.wrappers import command_span, holds_list, sub_agent_span, wrapped_spans
from workbench.util.json_fields import as_dict, as_text

_SLICE_SECONDS = 0.005  # of work on the event loop, between which everything else gets its turn


def texts_in(content: Content) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [as_text(block.get("text")) for block in content if block.get("type") == "text"]


class ListText(NamedTuple):
    """A text in which a program lists its skills, sub-agents or instruction files."""

    step: Step
    text: str


class SpanFinder:
    """Keeps `Session.spans` up to date. It listens to the session, since the old text is gone after an edit."""

    def __init__(self, session: Session, files: SourceFiles) -> None:
        self.files = files
        self.index = ContentIndex(files.folder)
        self.agent: Callable[[], Agent] | None = None  # gives our own agent, whose skills a result may hold
        self.lists: list[ListText] = []
        self._session = session
        self._seen = 0  # how many of the session's steps
        self._unsearched: deque[Step] = deque()  # seen, and still to be searched
        self._searches_later = 0  # how many tasks will get to a new step, so that whoever adds it need not wait
        self._has_new_step = asyncio.Event()
        self._searching = asyncio.Lock()
        self._by_text: dict[str, list[Span]] = {}  # for prompts and tool descriptions, which every setup repeats
        self._specs: dict[str, AgentSpec] = {}  # our own agents on the path of the step being searched, by name
        self._specs_by_step: dict[int, dict[str, AgentSpec]] = {}  # since branches with other setups may take turns
        self._program_is_running = False  # whether the latest setup is another program's
        self._skill_arguments: dict[str, str] = {}
        self._commands: list[str] = []  # called, and not yet followed by their text
        self._sub_agent_types: dict[str, str] = {}  # by scope

    @classmethod
    def of(cls, session: Session, files: SourceFiles) -> "SpanFinder":
        """Return the session's finder, which is made on first use."""
        for listener in session.listeners:
            if isinstance(listener, cls):
                return listener
        finder = cls(session, files)
        session.listeners.insert(0, finder)
        return finder

    def __call__(self, _: object) -> None:
        if self._searches_later:
            self._has_new_step.set()
        else:
            self.catch_up()

    @property
    def is_behind(self) -> bool:
        """Whether any step is still to be searched."""
        return self._take_new_steps()

    def catch_up(self) -> None:
        """Find the spans of the steps that have not been looked at. The first time, that may read the project."""
        while self._take_new_steps():
            self._search(self._unsearched.popleft())

    async def catch_up_gently(self) -> None:
        """`catch_up` that never holds up the event loop, and that knows of files made since the project was read."""
        self._searches_later += 1
        try:
            async with self._searching:
                await self._search_in_slices()
        finally:
            self._searches_later -= 1

    async def _search_in_slices(self) -> None:
        index_is_current_to = 0  # a step's id
        slice_began = time.monotonic()
        while self._take_new_steps():
            step = self._unsearched[0]
            if step.id > index_is_current_to and self._may_hold_new_file(step):
                index_is_current_to = self._unsearched[-1].id
                await self.index.refresh()
            elif time.monotonic() - slice_began > _SLICE_SECONDS:
                await asyncio.sleep(0)
                slice_began = time.monotonic()
            else:
                self._search(self._unsearched.popleft())

    @asynccontextmanager
    async def in_background(self, on_found: Callable[[], None]) -> AsyncIterator[None]:
        """Within the block, new steps are searched by a task, so that a program's request never waits for that."""

        async def keep_up() -> None:
            async with self._searching:
                await self.index.refresh()  # while the program starts
            while True:
                await self._has_new_step.wait()
                self._has_new_step.clear()
                known = len(self._session.spans)
                await self.catch_up_gently()
                if len(self._session.spans) > known:
                    on_found()

        self._searches_later += 1
        task = asyncio.create_task(keep_up())
        try:
            yield
        finally:
            task.cancel()
            self._searches_later -= 1
            if self._take_new_steps() and any(map(self._may_hold_new_file, self._unsearched)):
                self.index.read()
            self.catch_up()

    def _take_new_steps(self) -> bool:
        """Queue the steps that were added. Return whether any step waits."""
        steps = self._session.steps
        if len(steps) > self._seen:
            self._unsearched += reversed(list(islice(reversed(steps.values()), len(steps) - self._seen)))
            self._seen = len(steps)
        return bool(self._unsearched)

    def _may_hold_new_file(self, step: Step) -> bool:
        is_new = not step.source and step.id not in self._session.spans
        if isinstance(step, Setup):
            return is_new and step.spec.external and not step.folder
        is_first_look = isinstance(step, Notice) and not self.index.has_read
        return is_new and (isinstance(step, User) or is_first_look) and self._session.external is not None

    def _search(self, step: Step) -> None:
        self._follow(step)
        if step.id in self._session.spans:
            self._remember(step)
        elif spans := tuple(dict.fromkeys(self._find(step))):
            self._session.add_spans(step.id, spans)

    def _follow(self, step: Step) -> None:
        """Note what later steps' spans depend on."""
        self._specs = self._specs_by_step.get(step.parent, {})
        if isinstance(step, Setup) and not step.spec.external:
            self._specs = self._specs | {step.spec.name: step.spec}
        if self._specs:
            self._specs_by_step[step.id] = self._specs
        if isinstance(step, Setup):
            self._program_is_running = step.spec.external
        elif isinstance(step, Notice):
            self.lists += [ListText(step, text) for text in texts_in(step.content) if holds_list(text)]
        elif isinstance(step, Reply) and self._session.external:
            self._commands = []
            for call in step.calls:
                arguments = as_dict(call.input)
                self._sub_agent_types[call.inner_scope] = as_text(arguments.get("subagent_type"))
                if call.name == "Skill":
                    self._note_command(as_text(arguments.get("skill")), as_text(arguments.get("args")))

    def _note_command(self, name: str, arguments: str) -> None:
        self._skill_arguments[name] = arguments
        self._commands.append(name)

    def _remember(self, step: Step) -> None:
        if isinstance(step, Setup):
            for text, _ in _texts_of_agent(step.spec):
                spans = [span for span in self._session.spans[step.id] if span.text in text]
                self._by_text.setdefault(text, spans)

    def _find(self, step: Step) -> Iterator[Span]:
        session = self._session
        if isinstance(step, Setup):
            yield from self._setup_spans(step)
        elif step.origin == "edited":  # what a person typed stays as typed
            return
        elif step.source:
            yield from session.spans.get(step.source, ())
        elif isinstance(step, Result) and not step.is_error:
            yield from self._result_spans(step)
        elif isinstance(step, User | Notice) and session.external:
            for text in texts_in(step.content):
                spans = self._message_spans(step, text)
                yield from spans
                if isinstance(step, Notice) and holds_list(text):
                    yield from omitted_spans(self.files, text, spans, step.at)

    def _setup_spans(self, setup: Setup) -> Iterator[Span]:
        is_new_program = setup.spec.external and not setup.folder
        for text, place in _texts_of_agent(setup.spec) if self._session.external else ():
            if text not in self._by_text and is_new_program:
                self._by_text[text] = self._prompt_spans(setup, text, place)
            yield from self._by_text.get(text, ())

    def _prompt_spans(self, setup: Setup, text: str, place: SpanPlace) -> list[Span]:
        if place == "prompt":
            if span := sub_agent_span(self.files, text, self._sub_agent_types.get(setup.scope, "")):
                return [structs.replace(self._as_it_was(span, setup), holder=holder_of(text, span.text))]
            if spans := [*wrapped_spans(self.files, text, place, {}), *codex_spans(self.files, text, place)]:
                return spans
        return content_spans(self.files, self.index.files_with_part_of(text), text, place, setup.at)

    def _message_spans(self, step: User | Notice, text: str) -> list[Span]:
        if command := command_name(text):
            self._note_command(command, command_arguments(text))
            return []
        loaded = [span for span in self._session.steps_by_span if span.form == "skill"]
        wrapped = wrapped_spans(self.files, text, "message", self._skill_arguments, loaded)
        wrapped = (self._as_it_was(span, step) for span in wrapped)
        if spans := [*wrapped, *codex_spans(self.files, text, "message")]:
            return spans
        while self._commands:
            name = self._commands.pop(0)
            if span := command_span(self.files, text, name, self._skill_arguments[name]):
                return [structs.replace(span, holder=holder_of(text, span.text))]
        if not self._is_programs_step or text.startswith("<system-reminder>"):
            return []
        return content_spans(self.files, self.index.files_with_part_of(text), text, "message", step.at)

    def _as_it_was(self, span: Span, step: Step) -> Span:
        if not self.files.changed_since(span.file, step.at):
            return span
        return as_the_recording_shows(span, step, self._session.caller_of(step) if step.scope else None)

    def _result_spans(self, result: Result) -> Iterator[Span]:
        call = self._session.call_of(result)
        if call is None:
            return
        known = self._session.source_files
        for text in texts_in(result.content):
            if self._is_programs_step:
                yield from wrapped_spans(self.files, text, "result", {})
                yield from program_result_spans(self.files, call, result, text, known)
            elif self.agent and self._specs:
                yield from own_result_spans(self.agent(), self._specs, call, result, text, known)

    @property
    def _is_programs_step(self) -> bool:
        return self._session.external is not None and (self._program_is_running or not self._specs)


def _texts_of_agent(spec: AgentSpec) -> Iterator[tuple[str, SpanPlace]]:
    for text in texts_in(spec.prompt):
        yield text, "prompt"
    for tool in spec.tools:
        if tool.description:
            yield tool.description, "tool"
