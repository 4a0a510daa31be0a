"""All that decides the next action besides the session: today's agent, limits, breakpoints and consent."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import structs

from workbench.agent.settings import Limits
from workbench.session.blueprint import Blueprint, Tool
from workbench.session.query import Query
from workbench.session.steps import Call, Result, Stop
from workbench.session.trail import Trail
from workbench.session.tree import Session

EVERY_TOOL = "all"


@dataclass
class Consent:
    """Which writes may run. It lives in the process and is never read from a file."""

    approved: set[str] = field(default_factory=set)  # tool names from --approve, or "all"
    _always: dict[tuple[str, str], Result | None] = field(default_factory=dict)
    _once: list[Call] = field(default_factory=list)

    def allow_once(self, call: Call) -> None:
        self._once.append(call)

    def allow_always(self, call: Call, trail: Trail) -> None:
        """Until the workbench quits, or more untrusted output enters the context."""
        self._always[trail.agent_in(call.scope), call.name] = trail.untrusted
        self.allow_once(call)

    @property
    def always(self) -> list[str]:
        return sorted({tool for _, tool in self._always})

    def revoke_always(self) -> None:
        self._always.clear()

    def giver(self, call: Call, trail: Trail, *, may_have_run: bool) -> str | None:
        """Who has allowed this call, in words for the audit log."""
        if any(each.reply is call.reply and each.index == call.index for each in self._once):
            return "user, once"
        if may_have_run:
            return None
        if names := self.approved & {call.name, EVERY_TOOL}:
            return f"--approve {call.name if call.name in names else EVERY_TOOL}"
        tool = trail.agent_in(call.scope), call.name
        holds = tool in self._always and (trail.untrusted is None or trail.untrusted is self._always[tool])
        return "user, always" if holds else None

    def spend(self, call: Call) -> None:
        self._once = [each for each in self._once if each.place != call.place]


@dataclass(frozen=True)
class Policy:
    blueprints: dict[str, Blueprint]  # by agent name; "" is the main agent
    limits: Limits = Limits()  # noqa: RUF009 (immutable)
    breakpoints: tuple[Query, ...] = ()
    consent: Consent = field(default_factory=Consent)
    blocker: Stop | None = None  # something that must be settled before any model is asked
    adopts_foreign: bool = True  # keep a transcript's own prompt and tools where the folder has none
    read_skill_file: Callable[[Blueprint, Call], str] | None = None  # today's text, for a call that loaded one

    def blueprint(self, session: Session, trail: Trail, name: str, scope: str) -> Blueprint:
        """The agent that works in `scope` from now on."""
        main = self.blueprints[""]
        today = self.blueprints.get(name) or Blueprint(name=name, model=main.model, options=main.options)
        if changed := self._changed_skill_files(trail, today, scope):
            today = structs.replace(today, skill_files=changed)
        foreign = trail.foreign.get(scope) or (None if scope else session.foreign)
        if not foreign or not self.adopts_foreign:
            return today
        borrowed = tuple(_inert(tool) for tool in foreign.tools if tool.name not in today.tools_by_name)
        prompt = today.prompt if today.system else foreign.prompt
        return structs.replace(today, prompt=prompt, tools=today.tools + borrowed)

    def _changed_skill_files(self, trail: Trail, today: Blueprint, scope: str) -> dict[str, str]:
        """A skill's folder may be large, so only the files that the model has loaded are read."""
        changed = {}
        for load in trail.file_loads:
            if self.read_skill_file and load.result and load.call.scope == scope:
                text = self.read_skill_file(today, load.call)
                if text != load.result.text:
                    changed[load.call.skill_file or ""] = text
        return changed


def _inert(tool: Tool) -> Tool:
    """A file may say what the model was told of a tool, but never that something here runs it."""
    return tool if tool.kind == "server" else structs.replace(tool, kind="external")
