"""Exports the current branch as Markdown, to paste into a bug report."""

import re
from collections.abc import Iterator

from workbench.exporters.cards import StepCard, StepCardPart, branch_overview, report_title, step_cards
from workbench.session.tree import Session
from workbench.util.text import visible

# By a part's style: what a Markdown viewer must not interpret. Text that contains any of it goes into a code fence.
_UNWANTED_MARKUP = {
    "markdown": re.compile(r"<|\][(:]"),  # a model may format its text, but not add HTML or links
    "plain": re.compile(r"[<*`\\~|$]|\][(:]|\b_|&#?\w+;|^\s*[#>=+-]|^(?: {4}|\t)", re.MULTILINE),
}
_INLINE_MARKUP = re.compile(r"[\\`*\[\]<>&~|#]|\b_|_\b")


def render(session: Session) -> str:
    """Render the current branch: a title, an overview, and a section for each step."""
    path = session.path()
    overview = branch_overview(path)
    if len(session.branches) > 1:
        overview.append(f"one of {len(session.branches)} branches")
    paragraphs = [f"# {_escape_line(report_title(session))}", _escape_line(" · ".join(overview))]
    for card in step_cards(session, path):
        paragraphs += _render_card(card)
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph) + "\n"


def _render_card(card: StepCard) -> Iterator[str]:
    step = card.step
    hashes = "#" * min(6, 3 + step.depth)
    indent = "↳ " * step.depth
    number = f"{step.number}. " if step.numbered else ""
    yield f"{hashes} {indent}{number}{_escape_line(card.heading)}"
    if card.details:
        yield f"*{_escape_line(' · '.join(card.details))}*"
    for part in card.parts:
        label = _escape_line(part.label)
        if part.collapsed:
            yield from ("<details><summary>", label, "</summary>", _render_text(part), "</details>")
            continue
        if label:
            yield f"**{label}**"
        yield _render_text(part)


def _render_text(part: StepCardPart) -> str:
    """Render a part's text as a block quote where that is safe, and otherwise in a code fence."""
    text = visible(part.text)
    unwanted_markup = _UNWANTED_MARKUP.get(part.style)
    if unwanted_markup and not unwanted_markup.search(text):
        return "> " + text.strip().replace("\n", "\n> ")  # any markup that it leaves open ends with the quote
    longest_fence_inside = max((len(fence) for fence in re.findall("```+", text)), default=0)
    fence = "`" * max(3, longest_fence_inside + 1)
    language = "diff" if part.style == "diff" else ""
    return f"{fence}{language}\n{text}\n{fence}"


def _escape_line(text: str) -> str:
    """Put text on one line, with a backslash before each character that is markup."""
    return _INLINE_MARKUP.sub(r"\\\g<0>", " ".join(visible(text).split()))
