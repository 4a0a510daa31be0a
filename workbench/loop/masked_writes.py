"""Refusing a write that would store a mask label where a secret was.

A model that reads a config file sees `[masked: password]` in it. If it wrote the file back, the password would be lost.
Putting the secret back into the arguments is no way out, since the model could then hand it to any tool.
"""

from workbench.agent.environment import MODEL_CREDENTIALS
from workbench.session.history import History, ToolInvocation
from workbench.session.spec import Tool
from workbench.session.steps import Call, Notice, User, canonical
from workbench.toolbox.outputs import ToolFailure
from workbench.util.redaction import labels_in, model_key_labels


def masked_write_failure(call: Call, tool: Tool, history: History) -> ToolFailure | None:
    """Return why a write must not run, if its arguments hold a label that hides a secret.

    A label that hides nothing may be written: one that the model made up, or that a file or a message really holds.
    """
    if not tool.writes or tool.kind not in ("python", "mcp"):
        return None
    labels = dict.fromkeys(labels_in(canonical(call.input).decode()))
    if not labels:
        return None
    hiding = _labels_that_hide_secrets(call, tool, history)
    refused = ", ".join(label for label in labels if label in hiding)
    if not refused:
        return None
    return ToolFailure(
        error="masked_secret",
        message=(
            f"{call.name} was not run: its arguments hold {refused}, which the workbench shows in place of a secret. "
            "The tool would get that label instead of the secret, and could overwrite the secret with it."
        ),
        suggestion=(
            "Change only the other lines, with a call that leaves the secret out. If no tool can do that, tell the "
            "user: they can set mask_secrets = false in workbench.toml, and have you read the text again. "
            "A model's API key is masked in the user's messages even then."
        ),
    )


def _labels_that_hide_secrets(call: Call, tool: Tool, history: History) -> set[str]:
    """Collect the labels that masking has put into results, into typed text and into the tool's default arguments."""
    labels = set(labels_in(canonical(tool.definition.get("input_schema")).decode()))
    for invocation in history.invocations:
        labels |= _labels_put_into_result(invocation)

    typed = [step.text for step in history.steps if isinstance(step, User | Notice)]
    if call.reply.origin == "edited":
        typed.append(canonical(call.input).decode())
    # In typed text only the models' keys are masked, so any other label there is the person's own.
    return labels | (model_key_labels(MODEL_CREDENTIALS) & set(labels_in("\n".join(typed))))


def _labels_put_into_result(invocation: ToolInvocation) -> set[str]:
    result = invocation.result
    tool = invocation.spec.tools_by_name.get(invocation.call.name)
    if result is None or result.outcome != "answered":
        return set()
    if tool and tool.kind in ("builtin", "agent"):  # a skill is not masked, and the rest repeat other results
        return set()
    return set(labels_in(result.text)) - set(result.literal_labels)
