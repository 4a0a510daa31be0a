"""Another program's loop, under a debugger's control. This is all that a screen or a command needs."""

import asyncio
import os
import shlex
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

from workbench.analysis.query import Query
from workbench.errors import InputError
from workbench.importers.reading import read_session
from workbench.providers.prices import has_price
from workbench.proxy.child import Child
from workbench.proxy.environment import upstream_of, variables_for
from workbench.proxy.flow import Flow, Shared
from workbench.proxy.intercepts import EVERYTHING, Intercept, Intercepts
from workbench.proxy.observer import ProxyObserver
from workbench.proxy.options import AttachOptions
from workbench.proxy.recorder import Recorder
from workbench.proxy.replay import Replay
from workbench.proxy.rewriting import PromptEdit
from workbench.proxy.server import ProxyServer
from workbench.proxy.upstream import Upstream
from workbench.proxy.view import View
from workbench.session.spec import DEFAULT_MODEL
from workbench.session.spend import spend_of
from workbench.session.steps import Step
from workbench.session.store import new_session_path
from workbench.session.tree import Session

REPLAY_WARNING = "Replies come from the recording, and no model is asked. The program's own tools do run."


class Attachment:
    """Creating one checks the options and raises `InputError`. Nothing listens until it is entered:

        async with Attachment(options, observer) as attachment:
            attachment.start_program()

    Traffic arrives in `session` as ordinary steps. To change what is held, edit it with `session.edits` and leave
    that branch in view: `step`, `turn` and `resume` pick it up. Leaving the block ends the program.
    Everything here is to be called on the event loop that entered it.
    """

    def __init__(self, options: AttachOptions, observer: ProxyObserver | None = None) -> None:
        self.options = options
        self.session = Session()
        self.child: Child | None = None
        self.replay: Replay | None = None
        self.upstream = "" if options.replay else upstream_of(os.environ)
        self._observer = observer or ProxyObserver()
        self._recorder = Recorder(self.session, self._observer.on_notice)
        self._view = View(self._recorder)
        self._holds = Intercepts(self._recorder, self._view, self._observer.on_hold)
        self._holds.breakpoints += map(Query.parse, options.breaks)
        self._holds.stops_at = EVERYTHING if options.paused else frozenset()
        self._exits = AsyncExitStack()
        self._server: ProxyServer | None = None
        if options.replay:
            recording = read_session(options.replay)
            self.session.problems += recording.problems
            self.replay = Replay(recording, self._observer.on_divergence, keep_going=options.keep_going)
        if options.save or not options.replay:  # a replay is kept only when asked for
            self.session.save_to(_writable(options.save or new_session_path(options.folder)))

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            exits.callback(self.session.close)
            exits.callback(self.session.flush, sync=True)
            exits.callback(self._view.return_to_main)
            shared = Shared(self._recorder, self._view, self._holds, self._observer, bool(self.replay))
            self._server = ProxyServer(shared, self.replay or Upstream(self.upstream))
            exits.push_async_callback(self._server.close)
            await self._server.start(self.options.port)
            # Loading prices takes long enough to be felt in the first reply, so it overlaps the program's own start.
            prices = asyncio.create_task(asyncio.to_thread(has_price, DEFAULT_MODEL))
            exits.push_async_callback(asyncio.wait, [prices])
            self._exits = exits.pop_all()
        if self.replay:
            self._observer.on_notice(REPLAY_WARNING)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    # The program

    @property
    def url(self) -> str:
        return self._server.url if self._server else ""

    @property
    def export_line(self) -> str:
        """The shell command that sends a program to us, for a user who starts it in another terminal."""
        variables = variables_for(self.url, os.environ)
        return "export " + " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())

    def start_program(self, *, capture: bool = True) -> None:
        """Start the command, if there is one. It prints to the observer or, without `capture`, where we do."""
        if self.options.command:
            environment = os.environ | variables_for(self.url, os.environ)
            self.child = Child(self.options.command, environment, self._observer.on_output if capture else None)
            self.child.exited.add_done_callback(self._on_exit)
            self._exits.push_async_callback(self.child.end)

    def _on_exit(self, exited: asyncio.Task[int]) -> None:
        for flow in self._flows:  # nobody is left to retry them
            flow.task.cancel()
        if not exited.cancelled():
            self._observer.on_exit(exited.result())

    @property
    def summary(self) -> str:
        """How the run went, and where it is kept."""
        session, replay = self.session, self.replay
        saved = f" Saved as {session.file}" if session.file and session.steps else ""
        if replay and replay.divergence:
            return f"The replay diverged from the recording.{saved}"
        if replay and replay.unused:
            step = replay.unused[0]
            number = step.number + (not step.numbered)
            return f"The program diverged: it ended without asking for step {number} of the recording.{saved}"
        if replay:
            return f"The program followed the recording to its end.{saved}"
        if not session.steps:
            return "No request came, so nothing was saved. Does the program read ANTHROPIC_BASE_URL?"
        spend = spend_of(session.steps.values())
        return f"Recorded {spend.model_calls} model call{'s' * (spend.model_calls != 1)}, cost {spend.dollars}.{saved}"

    # Stepping

    @property
    def breakpoints(self) -> list[Query]:
        """Change this list in place. While it has any, a reply reaches the program only once it is whole."""
        return self._holds.breakpoints

    @property
    def held(self) -> Intercept | None:
        """What `step` lets go: the oldest, where concurrent conversations have several. Its branch is put in view."""
        return self._holds.waiting[0] if self._holds.waiting else None

    @property
    def holds(self) -> list[Intercept]:
        return list(self._holds.waiting)

    @property
    def held_request(self) -> bytes:
        """The body of the held request as it will go up, edits included. Empty where none is held."""
        hold, rewriter = self.held, self._recorder.rewriter
        if not hold or hold.kind != "request":
            return b""
        turn = hold.turn
        edits = replace(turn.edits, results=turn.edits.results | ({} if self.replay else hold.edited_results))
        return turn.keys.hidden(rewriter.body(turn.parsed, edits, rewriter.prompt(turn.parsed)))

    @property
    def abandoned(self) -> bool:
        """Whether the program has stopped waiting for what is held. Once let go, that waits for the program's retry."""
        return any(flow.abandoned and flow.turn is hold.turn for flow in self._flows for hold in self.holds[:1])

    @property
    def _flows(self) -> list[Flow]:
        return self._server.flows if self._server else []

    @property
    def paused(self) -> bool:
        return bool(self._holds.stops_at)

    @property
    def next_action(self) -> str:
        """What `step` will do or, with nothing held, what is being waited for."""
        if hold := self.held:
            return self._describe(hold)
        if self.child and self.child.exited.done():
            return f"nothing: the program ended with status {self.child.exited.result()}"
        asking = any(not flow.abandoned for flow in self._flows)
        return "wait for the model" if asking else "wait for the program"

    def _describe(self, hold: Intercept) -> str:
        if hold.kind == "request":
            edited = hold.edited_results or self._recorder.rewriter.prompt(hold.turn.parsed) != hold.turn.prompt
            ask = f"ask {hold.turn.parsed.field('model')}{' with the edit' * bool(edited)}"
            return "reuse the recorded reply" if self.replay else ask
        reply = hold.edited_reply or hold.reply
        names = ", ".join(call.name for call in reply.calls) if reply else ""
        give = f"give the program the {'edited ' * bool(hold.edited_reply)}reply"
        return f"{give}; it runs {names}" if names else give

    def pause(self) -> None:
        """Hold whatever comes next. A reply that has begun to reach the program goes through."""
        self._holds.stops_at = EVERYTHING

    def step(self) -> None:
        """Let go of one thing, and hold the next."""
        self.pause()
        if hold := self.held:
            self._holds.release(hold)

    def turn(self) -> None:
        """Let go of one thing, and hold the next request: one model call and its tools."""
        self.step()
        self._holds.stops_at = frozenset({"request"})

    def resume(self) -> None:
        """Let go of everything, and hold again only at a breakpoint."""
        self._holds.stops_at = frozenset()
        for hold in self.holds:
            self._holds.release(hold)

    # Editing

    def can_edit(self, step: Step) -> bool:
        """Whether an edit of this step reaches the running program. Any other edit is a fork that it never sees."""
        return any(hold.covers(step) for hold in self._holds.waiting if hold.kind == "reply" or not self.replay)

    @property
    def system_prompt(self) -> list[str]:
        """The held request's system prompt, a text for each of its blocks. Empty where it cannot be edited."""
        hold = self.held
        editable = hold and hold.kind == "request" and not self.replay
        return self._recorder.rewriter.prompt(hold.turn.parsed).texts if hold and editable else []

    def edit_system_prompt(self, text: str, block: int = -1) -> None:
        """Replace one of `system_prompt`, in the held request and in every later one that has it."""
        hold, texts = self.held, self.system_prompt
        if not hold or not texts:
            raise InputError("The system prompt can be edited only while a request to the model is held.")
        if text != texts[block]:
            rewriter, parsed = self._recorder.rewriter, hold.turn.parsed
            rewriter.prompt_edits.append(PromptEdit(texts[block], text, parsed.settings.get("tools")))
            self.session.add(self._recorder.setup(hold.turn, rewriter.prompt(parsed)), hold.branch.tip)


def _writable(path: Path) -> Path:
    """Find out now, before the program has spent anything, if its run cannot be kept."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot save {path}: {folder} is not a folder that can be written to. Use --save FILE.")
    return path
