"""The current branch as Markdown, to paste into a bug report."""

import re
from collections.abc import Iterator

from workbench.exporters.cards import Card, CardPart, cards, overview, title_of
from workbench.session.tree import Session
from workbench.util.text import visible

# Text that holds any of these goes into a code fence. A model may format its text, but not add HTML or links.
_MARKUP = {
    "markdown": re.compile(r"<|\][(:]"),
    "plain": re.compile(r"[<*`\\~|$]|\][(:]|\b_|&#?\w+;|^\s*[#>=+-]|^(?: {4}|\t)", re.MULTILINE),
}
_INLINE_MARKUP = re.compile(r"[\\`*\[\]<>&~|#]|\b_|_\b")


def render(session: Session) -> str:
    path = session.path()
    facts = overview(path)
    if len(session.branches) > 1:
        facts.append(f"one of {len(session.branches)} branches")
    blocks = [f"# {_inline(title_of(session))}", _inline(" · ".join(facts))]
    for card in cards(session, path):
        blocks += _blocks(card)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _blocks(card: Card) -> Iterator[str]:
    number = f"{card.step.number}. " * card.step.numbered
    yield f"{'#' * min(6, 3 + card.step.depth)} {'↳ ' * card.step.depth}{number}{_inline(card.heading)}"
    if card.facts:
        yield f"*{_inline(' · '.join(card.facts))}*"
    for part in card.parts:
        label = _inline(part.label)
        if part.aside:
            yield from ("<details><summary>", label, "</summary>", _body(part), "</details>")
        else:
            yield from (f"**{label}**" if label else "", _body(part))


def _inline(text: str) -> str:
    return _INLINE_MARKUP.sub(r"\\\g<0>", " ".join(visible(text).split()))


def _body(part: CardPart) -> str:
    text = visible(part.text)
    if part.style in _MARKUP and not _MARKUP[part.style].search(text):
        return "> " + text.strip().replace("\n", "\n> ")  # whatever it leaves open ends with the quote
    fence = "`" * max((len(run) + 1 for run in re.findall("```+", text)), default=3)
    return f"{fence}{'diff' * (part.style == 'diff')}\n{text}\n{fence}"
