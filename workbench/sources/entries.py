"""Adding entries to one of Claude Code's lists, and dropping them: its skills, sub-agents or instruction files."""

from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.session.spans import Slot, Span, SpanForm, SpanKey


class Entry(NamedTuple):
    """One entry of a list. Where it is new, its span is an `added` one."""

    span: Span
    tail: str = ""  # what follows its text

    @classmethod
    def added(cls, file: str, form: SpanForm, head: str, tail: str = "") -> "Entry":
        return cls(Span(file=file, place="message", form=form, head=head, text="", added=True), tail)

    @property
    def whole(self) -> str:
        return self.span.head + self.span.text + self.tail


@dataclass
class Layout:
    """How today's files change the lists of a recording."""

    slots: dict[SpanKey, Slot] = field(default_factory=dict)  # in the order in which they must be filled
    added: list[Span] = field(default_factory=list)
    followed: set[str] = field(default_factory=set)  # the instruction files whose imports it accounts for

    def change_list(self, recorded: list[Entry], today: list[Entry], gap: str) -> None:
        """Note the difference between two versions of a list, in which `gap` comes between entries."""
        kept = [entry for entry in today if not entry.span.added]
        if not kept:  # nothing is left to place an entry by
            return
        first_kept = today.index(kept[0])
        for entry in today[:first_kept]:
            anchor = kept[0].whole
            self._add(entry, Slot(anchor=anchor, before=entry.span.head, after=entry.tail + gap + anchor))
        following: list[Entry] = []  # the last first, since each goes straight after the anchor
        for entry in reversed(today[first_kept:]):
            if entry.span.added:
                following.append(entry)
                continue
            for new in following:
                self._add(new, Slot(anchor=entry.whole, before=entry.whole + gap + new.span.head, after=new.tail))
            following = []
        for entry in recorded:
            if entry not in kept:
                self.slots[entry.span.key] = Slot(anchor=gap + entry.whole)

    def _add(self, entry: Entry, slot: Slot) -> None:
        self.slots[entry.span.key] = slot
        self.added.append(entry.span)
