"""Exports a whole session as one HTML page, with no scripts and nothing to fetch."""

import html
from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import groupby

from markdown_it import MarkdownIt

from workbench.analysis.changes import readable
from workbench.analysis.diff import Diff, DiffEntry, DiffRow, diff
from workbench.exporters.cards import StepCard, StepCardPart, branch_overview, report_title, step_cards
from workbench.session.tree import Branch, Session
from workbench.util.text import visible

MAX_MARKDOWN_CHARS = 50_000  # longer text is shown as plain text
MAX_EXPANDED_CODE_CHARS = 1500  # longer code starts collapsed
MAX_CELL_CHARS = 600  # in the table that compares two branches

# With these rules disabled, a tag, a link or an image is shown as the text that it was written as.
_UNSAFE_RULES = ["html_block", "html_inline", "link", "image", "autolink", "reference", "entity"]
_markdown = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table").disable(_UNSAFE_RULES)
_DIFF_LINE_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<h1>{title}</h1>
{navigation}
{sections}
</body>
</html>
"""


def render(session: Session) -> str:
    """Render the page. The current branch comes first and whole; the others leave out steps that are shown already."""
    names = {branch: _branch_name(session, branch, number) for number, branch in enumerate(session.branches, 1)}
    branches = sorted(session.branches, key=lambda branch: branch is not session.branch)
    current_step_ids = {step.id for step in session.path()}

    navigation = ""
    if len(branches) > 1:
        links = "".join(f'<a href="#branch-{branch.tip}">{_escape(names[branch])}</a>' for branch in branches)
        navigation = f"<nav>{links}</nav>"
    lines: list[str] = []
    for branch in branches:
        lines += _render_branch(session, branch, names, current_step_ids)
    return _PAGE.format(
        title=_escape(report_title(session)),
        style=(files(__package__) / "page.css").read_text(encoding="utf-8"),
        navigation=navigation,
        sections="\n".join(lines),
    )


def _escape(text: str) -> str:
    return html.escape(visible(text))


def _branch_name(session: Session, branch: Branch, number: int) -> str:
    label = branch.fork.label if branch.fork else session.trunk_label
    return f"Branch {number}: {label}" if label else f"Branch {number}"


def _render_branch(
    session: Session, branch: Branch, names: dict[Branch, str], current_step_ids: set[int]
) -> Iterator[str]:
    path = branch.path()
    if branch is session.branch:
        start = 0
        marker = _render_details(["current"])
    else:
        steps_to_show = [step for step in branch.steps if step.id not in current_step_ids]
        start = len(path) - len(steps_to_show)
        marker = ""

    yield f'<section id="branch-{branch.tip}">'
    if len(names) > 1:
        yield f"<h2>{_escape(names[branch])}{marker}</h2>"
    yield f"<p>{_render_details(branch_overview(path))}</p>"
    if branch.fork and branch.parent:
        original = session.branch_of(branch.fork.left) if branch.fork.left in session.steps else branch.parent
        yield from _render_comparison(diff(original.history, branch.history), names[original], names[branch])
    last_shared = next((step for step in reversed(path[:start]) if step.numbered), None)
    if last_shared:
        yield f'<p class="quiet">It goes on from <a href="#step-{last_shared.id}">step {last_shared.number}</a>.</p>'
    for card in step_cards(session, path, start):
        yield _render_card(card)
    yield "</section>"


def _render_details(details: Iterable[str]) -> str:
    return "".join(f'<span class="fact">{_escape(detail)}</span>' for detail in details)


def _render_card(card: StepCard) -> str:
    step = card.step
    number = f'<span class="number">{step.number}</span>' if step.numbered else ""
    classes = f"{card.kind} edited" if step.origin == "edited" else card.kind
    heading = f"<h3>{number}{_escape(card.heading)}{_render_details(card.details)}</h3>"
    body = "".join(_render_part(part) for part in card.parts)
    return f'<article id="step-{step.id}" class="{classes}" style="--depth:{step.depth}">{heading}{body}</article>'


def _render_part(part: StepCardPart) -> str:
    if part.style == "diff":
        body = _render_diff(part.text.split("\n"))
    elif part.style == "code":
        body = f"<pre>\n{_escape(part.text)}</pre>"
    elif part.style == "markdown" and len(part.text) <= MAX_MARKDOWN_CHARS:
        body = f'<div class="prose">{_markdown.render(visible(part.text))}</div>'
    else:
        body = f'<p class="plain">{_escape(part.text)}</p>'

    is_long_code = part.style == "code" and len(part.text) > MAX_EXPANDED_CODE_CHARS
    if part.collapsed or is_long_code:
        summary = _escape(part.label) or f"{len(part.text):,} characters"
        return f"<details><summary>{summary}</summary>{body}</details>"
    if part.label:
        return f"<h4>{_escape(part.label)}</h4>{body}"
    return body


def _render_diff(lines: list[str]) -> str:
    spans = []
    for line in lines:
        css_class = _DIFF_LINE_CLASSES.get(line[:1], "kept")
        spans.append(f'<span class="{css_class}">{_escape(line)}</span>')
    return f'<pre class="diff">{"".join(spans)}</pre>'


def _render_comparison(comparison: Diff, left_name: str, right_name: str) -> Iterator[str]:
    """Render how a branch (right) differs from the one that it was forked from (left)."""
    verdict = "Differs from" if comparison.differs else "Behaved the same as"
    summary = f"{verdict} {_escape(left_name)}{_render_details([comparison.summary])}"
    yield f'<details class="comparison" open><summary>{summary}</summary>'
    for change in comparison.setup_changes:
        changed_file = _render_details([change.path]) if change.path else ""
        yield f"<h4>{_escape(change.title)}{changed_file}</h4>{_render_diff(change.lines)}"
    if comparison.divergence is not None:
        first_divergence = comparison.rows[comparison.divergence]
        yield f'<table><tr><th>{_escape(left_name)}</th><th class="how"></th><th>{_escape(right_name)}</th></tr>'
        for differs, rows in groupby(comparison.rows, key=lambda row: row.differs):
            if differs:
                for row in rows:
                    yield _render_row(row, is_first_divergence=row is first_divergence)
            else:
                yield f'<tr><td colspan="3" class="how">{len(list(rows))} alike</td></tr>'
        yield "</table>"
    yield "</details>"


def _render_row(row: DiffRow, *, is_first_divergence: bool) -> str:
    labels = ""
    if is_first_divergence:
        labels += "<b>first divergence</b>"
    if row.edit:
        labels += "<b>edited</b>"
    left = _render_cell(row.left, "removed")
    right = _render_cell(row.right, "added")
    return f'<tr>{left}<td class="how">{labels}{row.difference}</td>{right}</tr>'


def _render_cell(entry: DiffEntry | None, css_class: str) -> str:
    if entry is None:
        return "<td></td>"
    indent = "↳ " * entry.step.depth
    heading = f'<span class="number">{entry.number}</span>{indent}{_escape(_shorten(entry.title))}'
    body = _escape(_shorten(readable(entry.body)))
    return f'<td class="{css_class}"><b>{heading}</b>{body}</td>'


def _shorten(text: str) -> str:
    return text if len(text) <= MAX_CELL_CHARS else text[:MAX_CELL_CHARS] + "…"
