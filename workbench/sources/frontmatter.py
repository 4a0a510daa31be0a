"""The frontmatter fields that Claude Code acts on. No splice can stand in for a change of one of them."""

import re
from typing import Any

from msgspec import structs

from workbench.session.spans import Span, SpanForm
from workbench.session.steps import Call, Setup, Step
from workbench.sources.forms import body_of, fields_of, header_of
from workbench.sources.templates import CannotPatch
from workbench.util.json_fields import as_dict

# By form: the fields that decide whether that text is sent, under which name, to which model or with which tools.
_SETTINGS: dict[SpanForm, tuple[str, ...]] = {
    "listing": ("name", "disable-model-invocation", "paths"),
    "skill": ("context", "agent", "model", "effort"),
    "description": ("name", "tools", "disallowedtools"),
    "body": ("model", "effort", "skills"),
    "instructions": ("paths",),
}
_TOOL = re.compile(r"[^\s,(]+(?:\([^)]*\))?")
_NAME = re.compile(r"[\w.*/-]+")


def require_same_settings(span: Span, source: str) -> None:
    """Raise `CannotPatch` if `source`, a version of the span's file, has other settings than the span's own."""
    if span.form not in _SETTINGS or ".claude/" not in span.file or span.skill:
        return
    if span.form == "body" and ".claude/agents/" not in span.file:
        return
    old, new = _fields(span.source), _fields(source)
    names = _SETTINGS[span.form]
    if span.inferred and span.form == "listing":  # all that is known is that it was listed
        names = ("disable-model-invocation",)
    elif span.inferred and span.form == "description":
        names = ("tools",) if "tools" in old else ()
    for name in names:
        if _words(old.get(name)) != _words(new.get(name)):
            raise CannotPatch(f"has changed `{name}` in its frontmatter, and only the program can apply that")


def as_the_recording_shows(span: Span, step: Step, caller: Call | None) -> Span:
    """Take out of a span's source each setting that cannot have been there when its step was recorded.

    This is for a file that was saved before its span was found. The setting then counts as the change that it is.
    `caller` is the call that started the step's sub-agent, if any.
    """
    fields = _fields(span.source)
    impossible = []
    if span.form == "skill" and step.number and not step.scope and runs_as_sub_agent(span.source):
        impossible.append("context")
    if span.form in ("listing", "instructions") and step.number <= 1 and fields.get("paths"):  # before any file's read
        impossible.append("paths")
    # A call may choose the model itself, and another server has other names.
    model_was_free = caller is None or "model" not in as_dict(caller.input)
    if span.form == "body" and isinstance(step, Setup) and model_was_free and step.spec.model.startswith("claude-"):
        model = str(fields.get("model") or "inherit").lower().partition("[")[0]
        if model != "inherit" and model not in step.spec.model:
            impossible.append("model")
    header = header_of(span.source)
    for name in impossible:  # another name keeps the lines' numbers
        header = re.sub(rf"^{name}:", f"later-{name}:", header, flags=re.MULTILINE | re.IGNORECASE)
    return structs.replace(span, source=header + body_of(span.source)) if impossible else span


def is_unlisted(source: str) -> bool:
    """Whether a skill's file keeps it out of the list that the model gets."""
    return _words(_fields(source).get("disable-model-invocation")) == {"true"}


def is_conditional(source: str) -> bool:
    """Whether a skill or a rule is sent only once the agent works on certain paths."""
    return bool(_fields(source).get("paths"))


def listed_tools(source: str) -> str:
    """What a sub-agent's line in the list says of its tools. Empty where that cannot be told."""
    fields = _fields(source)
    allowed, denied = (_TOOL.findall(_joined(fields.get(name))) for name in ("tools", "disallowedtools"))
    if "memory" in fields or (allowed and denied) or "*" in allowed or ("tools" in fields and not allowed):
        return ""
    if denied:
        return f"All tools except {', '.join(denied)}"
    return ", ".join(allowed) or "All tools"


def _joined(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value or "")


def runs_as_sub_agent(source: str) -> bool:
    """Whether a skill's body is the task of a sub-agent, so that the caller gets only its answer."""
    return _fields(source).get("context") == "fork"


def declares_other_tools(source: str, listed: str) -> bool:
    """Whether a sub-agent's file names other tools than its line in the list. False where that cannot be told."""
    fields = _fields(source)
    declared = _words(fields.get("tools"))
    if not declared or "*" in declared or fields.keys() & {"disallowedtools", "memory"}:
        return False
    return declared != _words(listed)


def _fields(source: str) -> dict[str, Any]:
    try:
        return fields_of(source)
    except CannotPatch:  # whatever needs a field of broken frontmatter says so
        return {}


def _words(value: object) -> set[str]:
    """A field's value, the same whether it is written as a list or with commas. "false" is the same as none."""
    return set(_NAME.findall(str(value or "").lower())) - {"false"}
