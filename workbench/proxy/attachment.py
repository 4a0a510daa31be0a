"""Another program's loop, under the debugger's control. This is the proxy package's entry point."""

import asyncio
import os
import shlex
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from workbench.analysis.query import Query
from workbench.errors import InputError
from workbench.importers.reading import read_session
from workbench.providers.prices import has_price
from workbench.proxy.access import url_secret
from workbench.proxy.child import ChildProcess
from workbench.proxy.codex_stand_in import stand_in_command
from workbench.proxy.flow import Flow, ProxyContext
from workbench.proxy.follower import BranchFollower
from workbench.proxy.intercept import Intercept
from workbench.proxy.interceptor import HOLD_EVERYTHING, HOLD_NOTHING, HOLD_REQUESTS, Interceptor
from workbench.proxy.observer import ProxyObserver
from workbench.proxy.options import AttachOptions
from workbench.proxy.recorder import Recorder
from workbench.proxy.redirection import Redirection
from workbench.proxy.replay import ServerReplay, reply_number
from workbench.proxy.rewriting import PromptEdit
from workbench.proxy.server import ProxyServer
from workbench.session.spec import DEFAULT_MODEL
from workbench.session.spend import spend_of
from workbench.session.steps import Step
from workbench.session.store import new_session_path
from workbench.session.tree import Branch, Session
from workbench.sources.files import SourceFiles
from workbench.sources.finder import SpanFinder
from workbench.util.text import counted

# It promises no more than this, since a program can reach its model past the proxy.
REPLAY_WARNING = "Requests to the proxy are answered from the recording. The program's own tools do run."
SILENCE_SECONDS = 8  # after which the user is told that the program has sent nothing


class Attachment:
    """A proxy that records a program's traffic in `session`, and can hold and edit it.

    Creating one checks the options, and may raise `InputError`. Nothing listens until it is entered:

        async with Attachment(options, observer) as attachment:
            attachment.start_program()

    To change what is held, edit it with `session.edits`, and release it from the branch that the edit made.
    Leaving the block ends the program. Call everything here on the event loop that entered it.
    """

    def __init__(self, options: AttachOptions, observer: ProxyObserver | None = None) -> None:
        self.options = options
        self.session = Session()
        self.child: ChildProcess | None = None
        self.replay: ServerReplay | None = None
        self._redirection = Redirection(options.command, os.environ, Path.cwd(), replaying=bool(options.replay))
        self.upstream = self._redirection.upstream
        self._secret = url_secret(options.port)
        self._observer = observer or ProxyObserver()
        self._recorder = Recorder(self.session, self._observer.on_notice)
        self._spans = SpanFinder.of(self.session, SourceFiles(options.folder))
        self._follower = BranchFollower(self._recorder)
        self._interceptor = Interceptor(self._recorder, self._follower, self._observer.on_hold)
        self._interceptor.breakpoints.extend(Query.parse(text) for text in options.breaks)
        self._cleanup = AsyncExitStack()
        self._server: ProxyServer | None = None
        if options.paused:
            self.pause()
        if options.replay:
            recording = read_session(options.replay)
            self.session.problems += recording.problems
            self.replay = ServerReplay(recording, self._observer.on_divergence, keep_going=options.keep_going)
        if options.save or not options.replay:  # a replay is saved only on request
            path = options.save or new_session_path(options.folder)
            _require_writable(path)
            self.session.save_to(path)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as cleanup:
            cleanup.callback(self.session.close)
            cleanup.callback(self.session.flush, sync=True)
            await cleanup.enter_async_context(self._spans.in_background(self._observer.on_hold))
            cleanup.callback(self._follower.return_to_main)
            context = ProxyContext(
                self._recorder, self._follower, self._interceptor, self._observer, replaying=bool(self.replay)
            )
            self._server = ProxyServer(context, self.replay or self._redirection.routes, self._secret)
            cleanup.push_async_callback(self._server.close)
            await self._server.start(self.options.port)
            # Loading prices takes long enough to be felt in the first reply, so it overlaps the program's own start.
            prices = asyncio.create_task(asyncio.to_thread(has_price, DEFAULT_MODEL))
            cleanup.push_async_callback(asyncio.wait, [prices])
            self._cleanup = cleanup.pop_all()
        if self.replay:
            self._observer.on_notice(REPLAY_WARNING)
        if self._redirection.warning:
            self._observer.on_notice(self._redirection.warning)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cleanup.aclose()

    # The program

    @property
    def url(self) -> str:
        """Where the proxy listens. This is safe to show, and is not enough for a program: see `base_url`."""
        return self._server.url if self._server else ""

    @property
    def base_url(self) -> str:
        """The URL that a program must use. Its path is a secret, so keep it out of titles, files and arguments."""
        return f"{self.url}/{self._secret}"

    @property
    def export_line(self) -> str:
        """The shell command that points a program at the proxy, for a user who starts it in another terminal."""
        variables = self._redirection.variables(self.base_url)
        return "export " + " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())

    @property
    def codex_line(self) -> str:
        """How to start Codex after `export_line`, since it reads none of those variables by itself."""
        return stand_in_command("codex")

    def start_program(self, *, capture: bool = True) -> None:
        """Start the command, if there is one. With `capture` its output goes to the observer, and otherwise to ours."""
        if not self.options.command:
            return
        private_folder = Path(self._cleanup.enter_context(TemporaryDirectory(prefix="workbench-")))
        command, environment = self._redirection.command_and_environment(self.base_url, private_folder)
        self.child = ChildProcess(command, environment, self._observer.on_output if capture else None)
        self.child.exited.add_done_callback(self._on_exit)
        self._cleanup.push_async_callback(self.child.end)
        self._cleanup.callback(asyncio.get_running_loop().call_later(SILENCE_SECONDS, self._report_silence).cancel)

    def _report_silence(self) -> None:
        assert self._server and self.child
        # A notice would be drawn over such a program's screen.
        is_interactive = self.child.shares_terminal and self._redirection.waits_for_typing
        if not (self._server.was_reached or self.child.exited.done() or is_interactive):
            self._observer.on_notice(f"No request has come in {SILENCE_SECONDS} seconds. {self._cause_of_silence}")

    @property
    def _cause_of_silence(self) -> str:
        if self._server and self._server.was_reached:
            return "Its requests were refused, or could not be read."
        if self.child and self.child.has_failed and not self.child.has_input:
            return "The program failed, and it had no input. If it needs a terminal, use `workbench attach --headless`."
        return self._redirection.warning or (
            "A program that does not read ANTHROPIC_BASE_URL or OPENAI_BASE_URL asks its model directly, "
            "past the proxy."
        )

    def _on_exit(self, exited: asyncio.Task[int]) -> None:
        for flow in self._flows:  # nobody is left to retry them
            flow.task.cancel()
        if not exited.cancelled():
            self._observer.on_exit(exited.result())

    @property
    def _flows(self) -> list[Flow]:
        return self._server.flows if self._server else []

    @property
    def has_failed(self) -> bool:
        """For a program that has ended: whether nothing came through the proxy, or it did not follow its replay."""
        if not self.session.steps:
            return True
        if self.replay is None or self.options.keep_going:
            return False
        return bool(self.replay.divergence or self.replay.still_expected)

    @property
    def summary(self) -> str:
        """How the run went, and where it is saved."""
        session, replay = self.session, self.replay
        saved = f" Saved as {session.file}" if session.file and session.steps else ""
        if replay and replay.divergence:
            return f"The replay diverged from the recording.{saved}"
        if replay and not session.steps:
            return f"The program diverged: no request came. {self._cause_of_silence}"
        if replay and replay.still_expected:
            number = reply_number(replay.still_expected[0])
            return f"The program diverged: it ended without asking for step {number} of the recording.{saved}"
        if replay:
            return f"The program followed the recording to its end.{saved}"
        if not session.steps:
            return f"No request came, so nothing was saved. {self._cause_of_silence}"
        spend = spend_of(session.steps.values())
        return f"Recorded {counted(spend.model_calls, 'model call')}, cost {spend.dollars}.{saved}"

    # What is held

    @property
    def breakpoints(self) -> list[Query]:
        """The breakpoints, to be changed in place. While there are any, replies are buffered and not streamed."""
        return self._interceptor.breakpoints

    @property
    def holds(self) -> list[Intercept]:
        """All that is held, the oldest first. Concurrent conversations can each have something held."""
        return list(self._interceptor.held)

    @property
    def held(self) -> Intercept | None:
        """The oldest of `holds`, which is the one that `step` releases."""
        return self._interceptor.held[0] if self._interceptor.held else None

    @property
    def abandoned(self) -> bool:
        """Whether the program has stopped waiting for what is held. Once released, that waits for its retry."""
        held = self.held
        return held is not None and any(flow.abandoned and flow.trip is held.trip for flow in self._flows)

    @property
    def paused(self) -> bool:
        """Whether traffic is held even where no breakpoint fires."""
        return bool(self._interceptor.kinds_to_hold)

    def held_request(self, branch: Branch) -> bytes:
        """The body that releasing the held request from `branch` would send. Empty where no request is held."""
        held = self.held
        if not held or held.kind != "request":
            return b""
        trip, rewriter = held.trip, self._recorder.rewriter
        edits = trip.edits
        if not self.replay:
            edits = edits.with_results(trip.request, held.version_for(branch).edited_results)
        return trip.secrets.mask(rewriter.body(trip.request, edits, rewriter.prompt(trip.request)))

    def next_action(self, branch: Branch) -> str:
        """What `step` would do from `branch` or, with nothing held, what is being waited for."""
        held = self.held
        if held and held.kind == "request":
            return self._describe_request(held, branch)
        if held:
            return _describe_reply(held, branch)
        if self.child and self.child.exited.done():
            return f"nothing: the program ended with status {self.child.exited.result()}"
        if any(not flow.abandoned for flow in self._flows):
            return "wait for the model"
        return "wait for the program"

    def _describe_request(self, held: Intercept, branch: Branch) -> str:
        if self.replay:
            return "reuse the recorded reply"
        request = held.trip.request
        action = f"ask {request.model}"
        prompt_edited = self._recorder.rewriter.prompt(request) != held.trip.prompt
        if prompt_edited or held.version_for(branch).edited_results:
            return f"{action} with the edit"
        return action

    # Stepping. Each release sends the version that `branch` has: see `Intercept.version_for`.

    def pause(self) -> None:
        """Hold whatever comes next. A reply that has begun to reach the program is not held."""
        self._interceptor.kinds_to_hold = HOLD_EVERYTHING

    def step(self, branch: Branch) -> None:
        """Release the oldest held request or reply, and hold whatever comes next."""
        self.pause()
        if self.held:
            self._interceptor.release(self.held, branch)

    def step_turn(self, branch: Branch) -> None:
        """Release the oldest held request or reply, and hold the next request: one model call and its tools."""
        self.step(branch)
        self._interceptor.kinds_to_hold = HOLD_REQUESTS

    def resume(self, branch: Branch) -> None:
        """Release everything, and hold again only at a breakpoint."""
        self._interceptor.kinds_to_hold = HOLD_NOTHING
        for intercept in self.holds:
            self._interceptor.release(intercept, branch)

    # Editing

    def can_edit(self, step: Step) -> bool:
        """Whether an edit of this step can reach the running program. Any other edit is a fork that it never sees."""
        editable = (held for held in self.holds if held.kind == "reply" or not self.replay)
        return any(held.covers(step) for held in editable)

    @property
    def system_prompt(self) -> list[str]:
        """The held request's system prompt, as a text for each of its blocks. Empty where it cannot be edited."""
        held = self.held
        if not held or held.kind != "request" or self.replay:
            return []
        return list(self._recorder.rewriter.prompt(held.trip.request).texts)

    def edit_system_prompt(self, branch: Branch, text: str, block: int = -1) -> None:
        """Replace one text of `system_prompt`, in the held request and in every later one that has it.

        The change is recorded on the held request's version for `branch`, but applies to all of its versions.
        """
        held, texts = self.held, self.system_prompt
        if not held or not texts:
            raise InputError("The system prompt can be edited only while a request to the model is held.")
        if text == texts[block]:
            return
        request, rewriter = held.trip.request, self._recorder.rewriter
        rewriter.prompt_edits.append(PromptEdit(texts[block], text, request.settings.get("tools")))
        setup = self._recorder.setup_step(held.trip, rewriter.prompt(request))
        self.session.add(setup, held.version_for(branch).branch.tip)


def _describe_reply(held: Intercept, branch: Branch) -> str:
    edited = held.version_for(branch).edited_reply
    action = "give the program the edited reply" if edited else "give the program the reply"
    reply = edited or held.reply
    if reply and reply.calls:
        return f"{action}; it runs {', '.join(call.name for call in reply.calls)}"
    return action


def _require_writable(path: Path) -> None:
    """Raise now, before the program has spent anything, if its run cannot be saved."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot save {path}: {folder} is not a folder that can be written to. Use --save FILE.")
