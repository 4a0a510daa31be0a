"""What `why` has found, in the sentences that the command and the screen both show."""

import shlex
from typing import TYPE_CHECKING

from workbench.lab.scores import ScoreTally
from workbench.lab.why.behaviour import describe_reply
from workbench.lab.why.pieces import Piece
from workbench.session.spend import dollars
from workbench.util.text import counted, one_line

if TYPE_CHECKING:
    from workbench.lab.why.experiment import Why

_WORTH_NAMING = 0.2  # the probability of a piece that is not proven
_SAMPLES_FOR_NO_SINGLE_PLACE = 100
_MOST_NAMED = 4


def cost_in_words(why: "Why") -> str:
    """The estimate, for before the search."""
    typical, most = why.estimate(why.expected_calls), why.budget.calls
    if not typical.dollars or (most is not None and most <= why.expected_calls):
        return str(typical)
    highest = dollars(why.estimate(most).dollars) if most else str(why.budget)
    return f"{typical} for one clear cause, and up to {highest}"


def verdict_of(why: "Why") -> str:
    if why.finding == "cause":
        return _cause(why)
    if why.finding == "none":
        rate = ScoreTally([sample.score for sample in why.samples]).rate
        return f"No piece stands out: the model {_did(why)} {rate} times, whatever was removed."
    if why.search.end == "not_seen":
        way_out = "" if why.behaviour.query else " A query can say what counts as the same."
        return f"Inconclusive: with nothing removed the model {_did(why)} only {why.baseline} times.{way_out}"
    leads = sorted(why.probabilities().items(), key=lambda lead: -lead[1])[:_MOST_NAMED]
    named = [f"{_where(why.located(why.pieces[n]))} ({chance:.0%})" for n, chance in leads if chance >= _WORTH_NAMING]
    stopped = why.experiment.stopped or "It has not finished."
    if len(why.samples) >= _SAMPLES_FOR_NO_SINGLE_PLACE and why.budget.used_up():
        stopped = f"The search found no single place: the cause may be spread over many lines, or be weak. {stopped}"
    if named and any(sample.score.status == "hit" for sample in why.samples):  # until then they are only the prior
        return f"Inconclusive. {stopped} Likeliest so far, but not proven: {_joined(named)}."
    return f"Inconclusive. {stopped}"


def _did(why: "Why") -> str:
    """What a rate counts. Where the behaviour is a failure to do something, "did this" would say the opposite."""
    return "missed it" if why.behaviour.missing else "did this"


def _cause(why: "Why") -> str:
    proven = why.proven
    places = _joined([_where(piece) for piece in why.causes])
    if len(proven) > 1:
        rates = _joined([str(cause.without) for cause in proven])
        return (
            f"The cause is at {places} together: with them the model {_did(why)} {why.baseline} times, "
            f"and without one of them {rates}."
        )
    if len(why.causes) > 1:
        return (
            f"The cause is at {places}, and each is enough: with them the model {_did(why)} {why.baseline} times, "
            f"and without them all {proven[0].without}."
        )
    without = proven[0].without
    return f"The cause is at {places}: with it the model {_did(why)} {why.baseline} times, and without it {without}."


def instead_of(why: "Why") -> str:
    """What the model does without the cause, in words that complete "The model ...". Empty with no cause."""
    return why.proven[0].instead if why.proven else ""


def what_won(why: "Why") -> str:
    """For a failure to do something, what the recorded reply does in its place. Otherwise empty."""
    return describe_reply(why.reply) if why.behaviour.missing else ""


def fix_options(why: "Why") -> str:
    """The options with which `workbench fix` takes this up. Empty where the behaviour has no query."""
    if why.behaviour.missing:
        return f"--want {shlex.quote(shlex.join(why.behaviour.missing))}"
    return f"--never {shlex.quote(why.behaviour.query)}" if why.behaviour.query else ""


def remarks_on(why: "Why") -> list[str]:
    """What there is to say after the verdict."""
    remarks = []
    if instead_of(why):
        remarks.append(f"Without {'that' if len(why.causes) > 1 else 'it'}, the model {instead_of(why)}")
    if why.search.overridden is not None:
        piece = why.located(why.pieces[why.search.overridden])
        remarks.append(f'It overrides {_where(piece)}: "{one_line(piece.text, 100)}"')
    if why.finding == "cause" and not why.search.is_whole:
        remarks.append(f"Other lines may be part of the cause. {why.experiment.stopped}".strip())
    if what_won(why):
        remarks.append(f"What won: the model {what_won(why)}")
        if why.finding == "none":
            remarks.append("No line holds it back, so an instruction or a description probably has to say more.")
    blamed = {piece.step for piece in why.causes}
    needed = [each for each in why.split.prerequisites if each.step not in blamed][-_MOST_NAMED:]
    if needed:
        places = _joined([f"step {each.step} ({each.tool})" for each in needed])
        values = one_line(", ".join(dict.fromkeys(value for each in needed for value in each.values)), 60)
        remarks.append(f"A prerequisite, not a cause: the call takes {values} from {places}. That was held fixed.")
    return remarks


def not_tried(why: "Why") -> list[str]:
    """The parts of the request that were never removed."""
    removed = {number for sample in why.samples for number in sample.probe.removed}
    tried = [why.pieces[number] for number in sorted(removed)]
    untried: dict[str, list[Piece]] = {}
    for number, piece in enumerate(why.pieces):
        if number not in removed:
            untried.setdefault(piece.title, []).append(piece)
    parts = [_untried_part(title, pieces, tried) for title, pieces in untried.items()]
    if len(parts) > _MOST_NAMED + 1:
        parts[_MOST_NAMED:] = [f"{len(parts) - _MOST_NAMED} more texts"]
    if why.split.vendor_lines:
        parts.append(f"{counted(why.split.vendor_lines, 'line')} of the vendor's own prompt (--vendor-prompt)")
    if why.split.whole_results:
        parts.append(f"the single lines of {counted(why.split.whole_results, 'older result')}")
    return [*parts, "earlier calls, schemas and attachments"]


def _untried_part(title: str, pieces: list[Piece], tried: list[Piece]) -> str:
    """Name a text without what was tried of it. A file's lines have their own title, though they sit in that text."""
    if any(piece.title == title for piece in tried):
        return f"part of {title}"
    texts = {cut.path for piece in pieces if not piece.file for cut in piece.cuts}
    files = dict.fromkeys(piece.file for piece in tried if piece.file and any(cut.path in texts for cut in piece.cuts))
    return f"{title}, apart from the text of {_joined(list(files))}" if files else title


def _where(piece: Piece) -> str:
    if piece.file:
        return piece.place
    return f"{piece.place} ({piece.title})" if piece.step else piece.title


def _joined(parts: list[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last
