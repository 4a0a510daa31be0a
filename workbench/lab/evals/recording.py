"""evals/NAME.recording.jsonl: the run of another program that a pinned test is a rerun of.

It is a session file with masked secrets, and with placeholders for the paths that differ from checkout to checkout.
Where it leaves out private text, a whole copy under .workbench takes its place in the checkout that pinned it.
"""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from workbench.agent.files import BrokenFile
from workbench.errors import InputError
from workbench.lab.budget import CostEstimate, Prices
from workbench.lab.evals.case import Case, Recorded
from workbench.lab.evals.private_files import listed
from workbench.loop.policy import Policy
from workbench.loop.runtime import AgentRuntime
from workbench.session.blocks import without
from workbench.session.history import History
from workbench.session.request import RequestBuilder
from workbench.session.spans import Span, checksum
from workbench.session.steps import THINKING_TYPES, Reply, Step, Stop
from workbench.session.store import new_session_path
from workbench.session.tree import Session
from workbench.session.wire import RecordedBody, Wire, pieces_of, request_body, wire_of
from workbench.session.wrappers import as_typed
from workbench.sources.finder import SpanFinder
from workbench.sources.layout import read_layout, unsent_files, unsent_warning
from workbench.sources.splicing import SourceTexts, as_recorded
from workbench.toolbox.versions import file_hash, is_inside_folder
from workbench.util.json_fields import as_dict
from workbench.util.redaction.labels import label_for

RECORDING_SUFFIX = ".recording.jsonl"
WHOLE_RECORDINGS = ".workbench/recordings"
LEFT_OUT = label_for("private text")
PATH_PLACEHOLDER = re.compile(r"\{\{path:[\w-]+}}")
_USER_ID_FIELDS = ("metadata", "client_metadata", "safety_identifier", "user")


class NewRecording(NamedTuple):
    """A recording that is still to be written."""

    shared: Session  # for git
    whole: Session
    left_out: tuple[str, ...] = ()  # the private files whose text only `whole` has

    def write(self, folder: Path, path: Path) -> None:
        _save(self.shared, path)
        if self.left_out:
            new_session_path(folder)  # it makes .workbench, which is private and ignored by git
            (folder / WHOLE_RECORDINGS).mkdir(mode=0o700, exist_ok=True)
            _save(self.whole, folder / _whole_copy_of(path))

    @property
    def note(self) -> str:
        """What the user should know about the private text, if there is any."""
        if not self.left_out:
            return ""
        names = listed(self.left_out)
        return f"The recording leaves out your private files, so the test has them only in this checkout: {names}."


def _whole_copy_of(recording: Path) -> str:
    """It is named by the recording's content, so that it follows a rename, and never stands for a newer one."""
    return f"{WHOLE_RECORDINGS}/{file_hash(recording)}.jsonl"


def _save(recording: Session, path: Path) -> None:
    """Any earlier one is replaced only once the new one is whole."""
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    recording.save_to(draft)
    recording.flush()
    recording.close()
    draft.replace(path)


def local_paths(folder: Path) -> dict[str, str]:
    """Return what each placeholder stands for on this machine."""
    return {
        "{{path:project}}": str(folder),
        "{{path:project-slug}}": re.sub(r"[^A-Za-z0-9]", "-", str(folder)),  # Claude Code names its own folders so
        "{{path:home}}": str(Path.home()),
    }


class SessionRewriter:
    """Copies a session with every text and number changed by one function: in steps, spans and recorded requests."""

    def __init__(self, change: Callable[[Any], Any]) -> None:
        self._change = change
        self._changed: dict[str, str] = {}  # every request repeats the texts of the one before
        self._holders: dict[int, int] = {}  # the checksum of each changed text, by its old one

    def copy(self, session: Session, steps: Iterable[Step], head: int) -> Session:
        """Return a session of these steps. Of an HTTP exchange only the request is kept."""
        copies: list[Step] = []
        base_id, base = 0, b""
        for step in steps:
            wire = wire_of(step) if isinstance(step, Reply) else None
            bare = structs.replace(step, wire=None) if isinstance(step, Reply | Stop) else step
            copied = msgspec.convert(self.value(msgspec.to_builtins(bare)), type(step))
            if wire and wire.request:
                sent = without(as_dict(json.loads(request_body(session.steps, step.id))), *_USER_ID_FIELDS)
                body = json.dumps(self.value(sent), separators=(",", ":")).encode()
                request = RecordedBody(pieces_of(body, base), base_id)
                copied = structs.replace(
                    copied,
                    wire=Wire(request=request, headers=wire.headers, format=wire.format, partial=wire.partial).stored(),
                )
                base_id, base = step.id, body
            copies.append(copied)
        # A step with no spans gets a record too, so that it is not searched in a later version of the project.
        spans = {step.id: tuple(map(self.span, session.spans.get(step.id, ()))) for step in copies}
        return Session.of(copies, spans, head)

    def span(self, span: Span) -> Span:
        return msgspec.convert(self.value(msgspec.to_builtins(span)), Span)

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value if not self._is_changed_thinking(item)]
        if not isinstance(value, dict):
            return self._change(value)
        if value.get("type") == "base64":
            return value
        copied = {self._text(key): self.value(item) for key, item in value.items()}
        if "encrypted_content" in value:  # nobody but its server can read it, and any change would spoil it
            copied["encrypted_content"] = value["encrypted_content"]
        if value.keys() >= {"file", "holder"} and isinstance(value["holder"], int):  # a span or a splice
            copied["holder"] = self._holders.get(value["holder"], value["holder"])
        return copied

    def _text(self, text: str) -> str:
        if text not in self._changed:
            self._changed[text] = self._change(text)
            if self._changed[text] != text:
                self._holders[checksum(text)] = checksum(self._changed[text])
        return self._changed[text]

    def _is_changed_thinking(self, block: Any) -> bool:
        """The API would refuse its signature."""
        return isinstance(block, dict) and block.get("type") in THINKING_TYPES and self.value(block) != block


class PinnedRecording:
    """A test's recording in this checkout, with its source files as they were when this object was made."""

    def __init__(self, runtime: AgentRuntime, case_path: str, case: Case, unsaved: NewRecording | None = None) -> None:
        """`unsaved` is the recording of a test that has not been written yet."""
        self.path = (Path(case_path).parent / case.recording).as_posix()
        self.files_loaded: dict[str, str] = {}  # a hash of each further file that a run was given
        self._runtime = runtime
        self._case = case
        shared = unsaved.shared if unsaved else _read_session(runtime, self.path)
        whole = unsaved.whole if unsaved else _read_whole_copy(runtime, self.path)
        self._stored = whole or shared
        self._shared_sources = shared.source_files.keys()
        self._lacks_private_text = whole is None and LEFT_OUT.encode() in (runtime.folder / self.path).read_bytes()
        paths = local_paths(runtime.folder)

        def fill_in(value: Any) -> Any:
            if isinstance(value, str):
                return PATH_PLACEHOLDER.sub(lambda found: paths.get(found[0], found[0]), value)
            return value

        self._rewriter = SessionRewriter(fill_in)
        history = self._stored.branch.history
        if case.messages != shown_messages(shared.branch.history):
            raise BrokenFile(case_path, 1, f"messages differ from those in {self.path}. Record and pin the run again")
        starts = [step for step in history.steps if isinstance(step, Reply) and case.start in (0, step.number)]
        if not starts:
            raise BrokenFile(case_path, 1, f"start: step {case.start} of {self.path} is not a reply of the model")
        self.start = starts[0]
        self.texts = self._read_sources()

    @cached_property
    def _session(self) -> Session:
        return self._rewriter.copy(self._stored, self._stored.steps.values(), self._stored.head)

    @property
    def spans(self) -> list[Span]:
        return list(self._session.steps_by_span)

    @property
    def private_sources(self) -> set[str]:
        """The source files that only the whole copy has."""
        stored = (span for span in self._stored.steps_by_span if span.file not in self._shared_sources)
        return {self._rewriter.value(span.file) for span in stored}

    @property
    def history(self) -> History:
        return self._session.branch.history

    @property
    def model(self) -> str:
        return self._runtime.policy().chosen_model or self.history.spec().model

    @property
    def unsent_files(self) -> list[str]:
        """The files that the program would send today, and that the recording has no place for."""
        return unsent_files(self._session, self._runtime.source_files)

    @property
    def warnings(self) -> list[str]:
        """Why a pass may say less than it seems to."""
        found = [unsent_warning(file, self._session) for file in self.unsent_files]
        if self._lacks_private_text:
            found.append("It runs without the private text that its recording leaves out.")
        if not any(map(is_inside_folder, self._session.source_files)):
            found.append("None of the recording's text comes from a file of this folder, so no edit here can fail it.")
        return found

    def estimate(self, prices: Prices) -> CostEstimate:
        replies = [step for step in self.history.steps if isinstance(step, Reply) and step.id >= self.start.id]
        request = RequestBuilder(self._session).sent_for(replies[-1])
        return CostEstimate.of_request(request, prices, self.model, replies) * len(replies)

    def new_session(self) -> Session:
        """Return a copy for one run."""
        return Session.of(self._session.steps.values(), self._session.spans, self._session.head)

    def policy(self, current: Policy) -> Policy:
        return replace(current, sources=replace(self.texts, variant=current.sources.variant))

    def case_as_run(self) -> Case:
        """Return the test with the calls that the recording answers, which tell where its decision lies."""
        answered = [Recorded(each.call.name) for each in self.history.invocations if each.answer]
        return structs.replace(self._case, recorded=(*answered, *self._case.recorded))

    def note_files_loaded(self, run: Session) -> None:
        for file in run.source_files.keys() - self.texts.files.keys():
            if is_inside_folder(file):
                self.files_loaded.setdefault(file, file_hash(self._runtime.folder / file))

    def _read_sources(self) -> SourceTexts:
        """One person's own files are not in every checkout. Where they are missing, they are as when pinned."""
        files = self._runtime.source_files
        SpanFinder.of(self._session, files).catch_up()
        layout = read_layout(self._session, files)
        today = {file: files.read(file) for file in self._session.source_files}
        absent = [span for span in self.spans if today[span.file] is None and _is_personal(span.file)]
        absent += [span for span in self.spans if not files.allows(span.file)]
        in_force = [splice for setup in self.history.setups.values() for splice in setup.spec.splices]
        return SourceTexts(
            folder=str(files.folder),
            files=today,
            recorded=as_recorded(absent, in_force),
            slots=layout.slots,
            followed=frozenset(layout.followed),
        )


def shown_messages(history: History) -> tuple[str, ...]:
    """Return a recording's messages as its test lists them."""
    return tuple(as_typed(message).strip() or "(no text)" for message in history.messages)


def _is_personal(file: str) -> bool:
    return not is_inside_folder(file) or file.endswith(".local.md")


def _read_whole_copy(runtime: AgentRuntime, path: str) -> Session | None:
    copy = _whole_copy_of(runtime.folder / path)
    return _read_session(runtime, copy) if (runtime.folder / copy).exists() else None


def _read_session(runtime: AgentRuntime, path: str) -> Session:
    if not runtime.source_files.allows(path):
        raise InputError(f"{path} leads outside {runtime.folder}, so it is not read.")
    try:
        session = Session.read(runtime.folder / path)
    except OSError as error:
        raise BrokenFile(path, 1, f"cannot be read: {error.strerror}. It belongs in git, beside its test") from None
    if session.problems:
        raise InputError(session.problems[0])
    if session.external is None:
        raise BrokenFile(path, 1, "is not a run of another program")
    return session
