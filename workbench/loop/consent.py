"""Which writes may run. It lives in the process and is never read from a file."""

from dataclasses import dataclass, field

from workbench.session.cassette import Cassette
from workbench.session.history import History
from workbench.session.steps import Call, Fork, Result

EVERY_TOOL = "all"


@dataclass
class Consent:
    approved: set[str] = field(default_factory=set)  # tool names from --approve, or "all"
    _always: dict[tuple[str, str], tuple[Result | None, list[Fork]]] = field(default_factory=dict)
    _once: list[Call] = field(default_factory=list)

    def allow_once(self, call: Call) -> None:
        self._once.append(call)

    def allow_always(self, call: Call, history: History) -> None:
        """Until the workbench quits. More untrusted output asks again, and so does a fork that might repeat a write."""
        self._always[history.agent_in(call.scope), call.name] = history.untrusted, history.forks[-1:]
        self.allow_once(call)

    @property
    def always(self) -> list[str]:
        return sorted({tool for _, tool in self._always})

    def revoke_always(self) -> None:
        self._always.clear()

    def giver(self, call: Call, cassette: Cassette, *, may_have_run: bool) -> str | None:
        """Who has allowed this call, in words for the audit log."""
        if any(each.reply is call.reply and each.index == call.index for each in self._once):
            return "user, once"
        if may_have_run:
            return None
        if names := self.approved & {call.name, EVERY_TOOL}:
            return f"--approve {call.name if call.name in names else EVERY_TOOL}"
        history = cassette.history
        tool = history.agent_in(call.scope), call.name
        if tool not in self._always:
            return None
        untrusted, fork = self._always[tool]
        holds = history.untrusted in (None, untrusted) and (fork == history.forks[-1:] or not cassette.retraces(call))
        return "user, always" if holds else None

    def spend(self, call: Call) -> None:
        self._once = [each for each in self._once if each.place != call.place]
