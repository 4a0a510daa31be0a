"""Which writes may run. Consent lives in this process only, and is never read from a file."""

from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.agent.trust import SANDBOX_OFF
from workbench.session.cassette import Cassette
from workbench.session.history import History
from workbench.session.spec import Tool
from workbench.session.steps import Call, Fork, Result

EVERY_TOOL = "all"


class _StandingApproval(NamedTuple):
    """Where the run stood when the user answered "always"."""

    last_untrusted: Result | None
    last_fork: Fork | None


@dataclass
class Consent:
    approved: set[str] = field(default_factory=set)  # tool names from --approve, or "all"
    _always: dict[tuple[str, str], _StandingApproval] = field(default_factory=dict)  # by agent and tool name
    _once: list[Call] = field(default_factory=list)

    def allow_once(self, call: Call) -> None:
        self._once.append(call)

    def allow_always(self, call: Call, history: History) -> None:
        """Allow this call, and its tool until the workbench quits.

        The user is asked again after new untrusted output, and on a fork that might repeat a write.
        """
        self._always[_tool_key(call, history)] = _StandingApproval(history.untrusted, _last_fork(history))
        self.allow_once(call)

    @property
    def always(self) -> list[str]:
        """The names of the tools that are always allowed."""
        return sorted({tool for _, tool in self._always})

    def revoke_always(self) -> None:
        self._always.clear()

    def granted_by(self, call: Call, tool: Tool, cassette: Cassette, *, may_have_run: bool) -> str | None:
        """Return who has allowed this call, in words for the audit log, or None if nobody has."""
        if any(allowed.reply is call.reply and allowed.index == call.index for allowed in self._once):
            return "user, once"
        if may_have_run:  # only a yes to this very call may run it a second time
            return None
        if call.name in self.approved:
            return f"--approve {call.name}"
        # Whoever wrote "all" may be counting on the sandbox.
        if EVERY_TOOL in self.approved and (not tool.lacks_sandbox or SANDBOX_OFF in self.approved):
            return f"--approve {EVERY_TOOL}"
        return "user, always" if self._is_always_allowed(call, cassette) else None

    def spend(self, call: Call) -> None:
        """Use up the consent that was given for this one call."""
        self._once = [allowed for allowed in self._once if allowed.place != call.place]

    def _is_always_allowed(self, call: Call, cassette: Cassette) -> bool:
        history = cassette.history
        approval = self._always.get(_tool_key(call, history))
        if approval is None:
            return False
        if history.untrusted is not None and history.untrusted != approval.last_untrusted:
            return False
        has_forked_since = _last_fork(history) != approval.last_fork
        return not (has_forked_since and cassette.could_repeat_recorded(call))


def _tool_key(call: Call, history: History) -> tuple[str, str]:
    return history.agent_in(call.scope), call.name


def _last_fork(history: History) -> Fork | None:
    return history.forks[-1] if history.forks else None
