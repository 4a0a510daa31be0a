"""From a branch to a pinned test."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from tomlkit.items import String, StringType, Trivia

from workbench.agent.folder import Agent, load_agent
from workbench.analysis.query import as_text, word_for
from workbench.errors import InputError
from workbench.lab.evals.case import EVALS, Case, Expect, Recorded
from workbench.session.blocks import map_text
from workbench.session.history import History, ToolInvocation
from workbench.session.loads import holds_text, with_new_file
from workbench.session.paths import answer_of, status_of
from workbench.session.spec import LOAD_SKILL, READ_RESULT
from workbench.session.tree import Branch

SPARE_STEPS = 2  # room for one more call and its result
LONGEST_ARGUMENT = 60  # characters; of a longer one only the beginning is expected
MOST_FACTS = 3
_MASK = re.compile(r"\[masked: [^]]*]")


def pin(branch: Branch, folder: Path, name: str, *, replace: bool = False) -> Path:
    name = name.removesuffix(".toml")
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise InputError(f"{name!r} cannot name a test. Use letters, digits, dots, hyphens and underscores.")
    text = _as_toml(case_of(branch.history, load_agent(folder)))
    path = folder / EVALS / f"{name}.toml"
    if path.exists() and not replace:
        raise InputError(f"{path} already exists. Choose another name, or replace it with --force.")
    try:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def case_of(history: History, agent: Agent) -> Case:
    """It is meant for git, and nothing has yet masked the secrets that an attached program or a transcript holds."""
    if not history.replies:
        raise InputError("There is nothing to pin yet: the model has not replied on this branch.")
    if not history.messages:
        raise InputError("This run cannot be pinned: its recording holds no message of the user's.")
    invocations = [each for each in history.invocations if each.call.name != READ_RESULT]
    # A write that did not run has no answer to record, so the test's run ends there.
    unrun = next((each for each in invocations if each.writes and each.called_off), None)
    reached = [each for each in invocations if not unrun or each.call.reply.id <= unrun.call.reply.id]
    meant = [each for each in reached if not each.result or each.result.outcome != "rejected"]
    called = {each.call.name for each in invocations}
    never = [
        word_for("tool", t.name)
        for t in history.spec().tools
        if t.kind in ("python", "mcp") and t.writes and t.name not in called
    ]
    if not any(each.result and each.result.is_error for each in invocations):
        never.append("is:error")
    if invocations:
        never.append(f"repeat:>{max(each.repeat for each in invocations)}")
    done = not unrun and status_of(history.steps)[0] == "done"
    expect = Expect(
        calls=tuple(_expected_call(each, agent) for each in meant),
        never=tuple(never),
        answer=_facts(_MASK.sub("", agent.masked(answer_of(history.steps))), invocations) if done else (),
        max_steps=history.steps[-1].number + SPARE_STEPS if done else 0,
    )
    messages = tuple(message.text for message in history.messages)
    case = Case(messages, expect, tuple(filter(None, map(_recorded, invocations))))
    return msgspec.convert(agent.masker.value(msgspec.to_builtins(case)), Case) if agent.settings.mask_secrets else case


def _expected_call(invocation: ToolInvocation, agent: Agent) -> str:
    call = invocation.call
    arguments = call.input if isinstance(call.input, dict) else {}
    if call.name == LOAD_SKILL and "file" not in arguments:
        return word_for("skill", arguments.get("name"))
    words = [word_for("tool", call.name)]
    for name, value in arguments.items():
        if ":" not in name:
            whole = as_text(value)
            kept = _MASK.split(agent.masked(whole))[0]
            kept = kept[:LONGEST_ARGUMENT] if isinstance(value, str) else kept
            words.append(word_for(f"input.{name}", kept) + "*" * (kept != whole))
    return " ".join(words)


def _recorded(invocation: ToolInvocation) -> Recorded | None:
    """Skills and sub-agents are part of what is tested, so their text is never frozen into the case."""
    call, result = invocation.call, invocation.result
    tool = invocation.spec.tools_by_name.get(call.name)
    if not result or result.outcome != "answered":
        return None
    arguments = json.dumps(call.input, ensure_ascii=False) if _has_null(call.input) else call.input
    content = result.text if _has_null(result.content) else result.content
    if result.origin != "edited":
        if tool and tool.kind in ("builtin", "agent"):
            return None
        skills = [(skill.name, text) for skill in invocation.spec.skills for text in (skill.text, skill.body)]
        for name, text in [*skills, *result.skill_files.items()]:
            if holds_text(result.text, text):
                content = map_text(content, partial(with_new_file, old=text, new=f"{{{{skill:{name}}}}}"))
    return Recorded(call.name, arguments, content, result.is_error)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _has_null(value: Any) -> bool:
    return any(leaf is None for leaf in _leaves(value))


def _facts(answer: str, invocations: list[ToolInvocation]) -> tuple[str, ...]:
    """What the answer took from tool results, which a rewording would keep. Failing that, its longest word."""
    said = answer.casefold()
    values: list[str] = []
    for text in (each.result.text for each in reversed(invocations) if each.result and each.call.name != LOAD_SKILL):
        values += re.findall(r"(?<![\w-])[\w-]*\d(?:[\w-]|[.,:]\d)*", text[:10_000])
        with suppress(ValueError, RecursionError):
            values += [leaf for leaf in _leaves(json.loads(text)) if isinstance(leaf, str)]
    facts = [value for value in dict.fromkeys(values) if 3 <= len(value) <= 40 and value.casefold() in said]
    return tuple(facts[:MOST_FACTS] or sorted(re.findall(r"\w+", answer), key=len)[-1:])


def _as_toml(case: Case) -> str:
    data = msgspec.to_builtins(case)
    document = tomlkit.document()
    document["messages"] = _array(data["messages"])
    document["expect"] = {key: _array(v) if isinstance(v, tuple) else v for key, v in data["expect"].items()}
    if case.recorded:
        tables = document["recorded"] = tomlkit.aot()
        for each in data["recorded"]:
            tables.append(table := tomlkit.table())
            table.update({key: _inline(value) for key, value in each.items()})
    return tomlkit.dumps(document)


def _array(texts: tuple[str, ...]) -> Any:
    array = tomlkit.array()
    array.extend(map(_inline, texts))
    return array.multiline(sum(map(len, texts)) > 70)


def _inline(value: Any) -> Any:
    """The most readable form that every TOML 1.0 reader takes."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(item) for key, item in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    if not isinstance(value, str):
        return value
    if '"' in value and "'" not in value and value.isprintable():
        return tomlkit.string(value, literal=True)
    spelled = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")[1:-1]
    return String(StringType.SLB, value, spelled, Trivia())
