"""A whole session as one page, with no script and nothing to fetch."""

import html
from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import groupby

from markdown_it import MarkdownIt

from workbench.analysis.changes import readable
from workbench.analysis.diff import Diff, Entry, Row, diff
from workbench.exporters.cards import Card, CardPart, cards, overview, title_of
from workbench.session.tree import Branch, Session
from workbench.util.text import visible

MAX_MARKDOWN_CHARS = 50_000
FOLDED_CHARS = 1500
CELL_CHARS = 600

# Without these rules a tag, a link or an image stays the text that it was written as.
_UNSAFE_RULES = ["html_block", "html_inline", "link", "image", "autolink", "reference", "entity"]
_markdown = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table").disable(_UNSAFE_RULES)
_LINE_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}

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
    """The current branch comes first and whole. Each other one shows only the steps that are not shown already."""
    names = {branch: _name(branch, number) for number, branch in enumerate(session.branches, 1)}
    order = sorted(session.branches, key=lambda branch: branch is not session.branch)
    current = {step.id for step in session.path()}
    links = "".join(f'<a href="#branch-{branch.tip}">{_text(names[branch])}</a>' for branch in order)
    return _PAGE.format(
        title=_text(title_of(session)),
        style=(files(__package__) / "page.css").read_text(encoding="utf-8"),
        navigation=f"<nav>{links}</nav>" * (len(order) > 1),
        sections="\n".join(line for branch in order for line in _section(session, branch, names, current)),
    )


def _text(text: str) -> str:
    return html.escape(visible(text))


def _name(branch: Branch, number: int) -> str:
    label = branch.fork.label if branch.fork else "original"
    return f"Branch {number}: {label}" if label else f"Branch {number}"


def _section(session: Session, branch: Branch, names: dict[Branch, str], current: set[int]) -> Iterator[str]:
    path = branch.path()
    is_current = branch is session.branch
    start = 0 if is_current else len(path) - sum(step.id not in current for step in branch.steps)
    yield f'<section id="branch-{branch.tip}">'
    if len(names) > 1:
        yield f"<h2>{_text(names[branch])}{_facts(['current'] * is_current)}</h2>"
    yield f"<p>{_facts(overview(path))}</p>"
    if branch.fork and branch.parent:
        left = session.branch_of(branch.fork.left) if branch.fork.left in session.steps else branch.parent
        yield from _comparison(diff(left.history, branch.history), names[left], names[branch])
    if shared := next((step for step in reversed(path[:start]) if step.numbered), None):
        yield f'<p class="quiet">It goes on from <a href="#step-{shared.id}">step {shared.number}</a>.</p>'
    yield from map(_card, cards(session, path, start))
    yield "</section>"


def _facts(facts: Iterable[str]) -> str:
    return "".join(f'<span class="fact">{_text(fact)}</span>' for fact in facts)


def _card(card: Card) -> str:
    step = card.step
    number = f'<span class="number">{step.number}</span>' * step.numbered
    classes = card.kind + " edited" * (step.origin == "edited")
    return (
        f'<article id="step-{step.id}" class="{classes}" style="--depth:{step.depth}">'
        f"<h3>{number}{_text(card.heading)}{_facts(card.facts)}</h3>{''.join(map(_part, card.parts))}</article>"
    )


def _part(part: CardPart) -> str:
    if part.style == "diff":
        body = _diff_lines(part.text.split("\n"))
    elif part.style == "code":
        body = f"<pre>\n{_text(part.text)}</pre>"
    elif part.style == "markdown" and len(part.text) <= MAX_MARKDOWN_CHARS:
        body = f'<div class="prose">{_markdown.render(visible(part.text))}</div>'
    else:
        body = f'<p class="plain">{_text(part.text)}</p>'
    if part.aside or (part.style == "code" and len(part.text) > FOLDED_CHARS):
        return f"<details><summary>{_text(part.label) or f'{len(part.text):,} characters'}</summary>{body}</details>"
    return f"<h4>{_text(part.label)}</h4>{body}" if part.label else body


def _diff_lines(lines: list[str]) -> str:
    spans = (f'<span class="{_LINE_CLASSES.get(line[:1], "kept")}">{_text(line)}</span>' for line in lines)
    return f'<pre class="diff">{"".join(spans)}</pre>'


def _comparison(found: Diff, left: str, right: str) -> Iterator[str]:
    verdict = "Differs from" if found.differs else "Behaved the same as"
    yield f'<details class="comparison" open><summary>{verdict} {_text(left)}{_facts([found.summary])}</summary>'
    for change in found.setup_changes:
        yield f"<h4>{_text(change.title)}{_facts(filter(None, [change.path]))}</h4>{_diff_lines(change.lines)}"
    if found.divergence is not None:
        first = found.rows[found.divergence]
        yield f'<table><tr><th>{_text(left)}</th><th class="how"></th><th>{_text(right)}</th></tr>'
        for differs, rows in groupby(found.rows, key=lambda row: row.differs):
            if differs:
                yield from (_row(row, row is first) for row in rows)
            else:
                yield f'<tr><td colspan="3" class="how">{len(list(rows))} alike</td></tr>'
        yield "</table>"
    yield "</details>"


def _row(row: Row, is_first: bool) -> str:
    how = "<b>first divergence</b>" * is_first + "<b>edited</b>" * bool(row.edit) + row.difference
    return f'<tr>{_cell(row.left, "removed")}<td class="how">{how}</td>{_cell(row.right, "added")}</tr>'


def _cell(entry: Entry | None, side: str) -> str:
    if entry is None:
        return "<td></td>"
    title, body = (text[:CELL_CHARS] + "…" * (len(text) > CELL_CHARS) for text in (entry.title, readable(entry.body)))
    heading = f'<span class="number">{entry.number}</span>{"↳ " * entry.step.depth}{_text(title)}'
    return f'<td class="{side}"><b>{heading}</b>{_text(body)}</td>'
