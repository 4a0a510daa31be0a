"""Another program's calls whose answers come from today's files: a skill's load, a read of its file, a sub-agent."""

from itertools import takewhile
from posixpath import dirname, join, normpath, relpath

from msgspec import structs

from workbench.loop.actions import AddStep
from workbench.session.cassette import Cassette
from workbench.session.edits import reused
from workbench.session.history import History
from workbench.session.steps import Call, Notice, Reply, Result, Setup, Step, User, text_blocks
from workbench.session.sub_agent_branches import steps_on_own_branch, sub_agent_branches
from workbench.session.tree import Session
from workbench.session.wrappers import SKILL_OPENING, skill_asked_for
from workbench.sources.forms import read_range, render
from workbench.sources.frontmatter import is_unlisted, runs_as_sub_agent
from workbench.sources.shell_reads import shell_read
from workbench.sources.splicing import SourceTexts, splice_for
from workbench.util.json_fields import Json, as_dict, as_text


def answer_from_files(call: Call, recorded: Result | None, cassette: Cassette, texts: SourceTexts) -> AddStep | None:
    """Answer a call as Claude Code or Codex would. None if it is another call, or the recording has all it needs."""
    if call.name == "Skill":
        text_follows = recorded is not None and not call.scope and cassette.is_in_step()
        return None if text_follows else _load_skill(call, texts)
    if recorded:
        return None
    file = ""
    content: str | list[Json] | None = None
    if lines := read_range(call):
        file, source = _source_at(as_text(as_dict(call.input)["file_path"]), texts)
        content = render("numbered", source, lines) if file else None
    elif read := shell_read(call):
        file, source = _source_at(read.path, texts)
        content = read.result(source) if file else None
    if content is None:
        return None
    return AddStep(Result(scope=call.scope, index=call.index, content=content), f"read {file}")


def loads_hidden_skill(call: Call, texts: SourceTexts) -> bool:
    """Whether the model calls a skill that only the user may call today, which Claude Code would refuse."""
    file = texts.skills.get(skill_asked_for(call), "") if call.name == "Skill" else ""
    return not texts.is_recorded and is_unlisted(texts.files.get(file) or "")


def _source_at(path: str, texts: SourceTexts) -> tuple[str, str]:
    """The name and the text of the source file at a path. Both are empty if that is not one."""
    absolute = normpath(join(texts.folder, path))
    for file in (relpath(absolute, texts.folder), absolute):
        source = texts.files.get(file)
        is_program_code = file.endswith(".py") and "skills/" not in file  # only its constants are sources
        if source is not None and not is_program_code:
            return file, source
    return "", ""


def _load_skill(call: Call, texts: SourceTexts) -> AddStep | None:
    """The text is added as it is on disk. Like any load it gets a span, through which a variant reaches it."""
    arguments = as_dict(call.input)
    name = as_text(arguments.get("skill")).removeprefix("/")
    file = texts.skills.get(name, "")
    source = texts.files.get(file)
    if source is None or "!`" in source or runs_as_sub_agent(source):  # only the program can start either
        return None
    folder = dirname(join(texts.folder, file))
    text = render("skill", source, (folder, as_text(arguments.get("args")), texts.folder))
    if file.endswith("/SKILL.md"):
        text = f"{SKILL_OPENING}{folder}\n\n{text}"
    result = Result(scope=call.scope, index=call.index, content=f"Launching skill: {name}")
    return AddStep(Notice(scope=call.scope, content=text_blocks(text)), f"load the skill {name}", before=(result,))


def first_outdated_call(session: Session, history: History, texts: SourceTexts) -> Call | None:
    """Find the first call whose sub-agent is stored on a branch of its own, and saw a file that has changed since."""
    if texts.is_recorded or not sub_agent_branches(session):
        return None
    for invocation in history.invocations:
        steps = steps_on_own_branch(session, invocation.result) if invocation.result else []
        if any(splice_for(span, texts) for step in steps for span in session.spans.get(step.id, ())):
            return invocation.call
    return None


def enter_changed_sub_agent(
    call: Call, recorded: Result, inner_steps: list[Step], cassette: Cassette, texts: SourceTexts
) -> AddStep | None:
    """Start a recorded sub-agent again, from its task, if a file that it saw has changed.

    `inner_steps` are the copies of its steps from the branch of its `recorded` result.
    """
    if elsewhere := steps_on_own_branch(cassette.session, recorded):
        kept = [step for step in elsewhere if isinstance(step, User | Setup | Reply | Result | Notice)]
        inner_steps = [structs.replace(reused(step), scope=call.inner_scope) for step in kept]
    spans = (span for step in inner_steps for span in cassette.session.spans.get(step.source, ()))
    # An earlier rerun may have sent it an edit that has been undone since.
    sent = {splice.key for step in inner_steps if isinstance(step, Setup) for splice in step.spec.splices}
    if cassette.mode.model == "recorded" or not any(span.key in sent or splice_for(span, texts) for span in spans):
        return None
    opening = list(takewhile(lambda step: not isinstance(step, Reply), inner_steps))
    if not any(isinstance(step, User) for step in opening):  # with no task it would never count as started
        return None
    return AddStep(opening[-1], f"enter {call.name}", before=tuple(opening[:-1]))
