"""Masking a run for a pinned test, in such a way that the test still passes."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from workbench.agent.folder import Agent
from workbench.session.history import History, ToolInvocation
from workbench.session.paths import answer_of
from workbench.session.steps import Reply, Result, User
from workbench.session.values import parse_json
from workbench.toolbox.checks import check_arguments
from workbench.util.redaction import stand_in_masker


class CaseMasker:
    """Replaces each secret, address and number of one run with the same label or stand-in wherever it occurs.

    Personal data that is in the agent's prompt or skills stays. It is in git already, and they may have rules about it.
    """

    def __init__(
        self,
        history: History,
        agent: Agent,
        *,
        also_private: Any = (),
        also_public: Any = (),
        run_again: Collection[int] = (),
    ) -> None:
        """`run_again` has the positions of further calls whose results the test does not hold."""
        self._run_again = run_again
        instructions = [each.prompt for each in agent.walk()]
        instructions += [skill.text for each in agent.walk() for skill in each.skills]
        variables = [environment for each in agent.walk() for environment in each.variables]
        private, public = [*_contents(history), *also_private], [*instructions, *also_public]
        self._masker = stand_in_masker(*variables, private=private, public=public)
        self._unrepeatable = self._find_unrepeatable_arguments(history)

    def text(self, text: str) -> str:
        return self._masker.text(text)

    def value(self, value: Any) -> Any:
        return self._masker.value(value)

    def arguments(self, invocation: ToolInvocation) -> Any:
        return self.value(invocation.call.input)

    def unrepeatable_arguments(self, invocation: ToolInvocation) -> tuple[str, ...]:
        """Name the arguments whose masked form the model cannot be expected to send.

        They hold a value that it did not get from a message or a recorded result, such as an address that it put
        together from a name. In the test it will come up with the real value again.
        """
        return self._unrepeatable[invocation.position]

    def breaks_schema(self, invocation: ToolInvocation) -> bool:
        """Whether a call's arguments fit its tool's schema, but no longer do once they are masked."""
        tool = invocation.spec.tools_by_name.get(invocation.call.name)
        real, masked = invocation.call.input, self.arguments(invocation)
        if tool is None or masked == real:
            return False
        return check_arguments(tool, real) is None and check_arguments(tool, masked) is not None

    def _find_unrepeatable_arguments(self, history: History) -> dict[int, tuple[str, ...]]:
        """Go through the run in order, keeping track of the replacements that the model will have been given."""
        given: set[str] = set()
        unrepeatable = {}
        for step in history.steps:
            invocations = history.by_step.get(step.id, [])
            if isinstance(step, User) and not step.scope:
                given |= self._masker.replacements_in([step.text, step.content])
            elif isinstance(step, Result) and any(self._is_recorded(each) for each in invocations):
                given |= self._masker.replacements_in(step.content)
            elif isinstance(step, Reply):
                for invocation in invocations:
                    unrepeatable[invocation.position] = self._arguments_not_given(invocation.call.input, given)
        return unrepeatable

    def _arguments_not_given(self, arguments: Any, given: set[str]) -> tuple[str, ...]:
        if not isinstance(arguments, dict):
            return ()
        return tuple(
            self.text(name) for name, value in arguments.items() if self._masker.replacements_in(value) - given
        )

    def _is_recorded(self, invocation: ToolInvocation) -> bool:
        tool = invocation.tool
        return invocation.position not in self._run_again and (tool is None or tool.kind not in ("builtin", "agent"))


def _contents(history: History) -> list[Any]:
    """Gather all that was said in a run. A value may be named as a secret or a phone in only one of these places."""
    contents: list[Any] = [message.text for message in history.messages]
    contents += [file.block for message in history.messages for file in message.files]
    for invocation in history.invocations:
        contents.append(invocation.call.input)
        if result := invocation.result:
            contents += [result.content, result.output]
            with suppress(ValueError):
                contents.append(parse_json(result.text.encode()))
    return [*contents, answer_of(history.steps)]
