"""A list of any length, narrowed by typing."""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from workbench.tui.dialogs.base import Dialog, Hint
from workbench.tui.lines.blocks import Lazy, line
from workbench.tui.lines.fields import Field
from workbench.tui.lines.view import LineView
from workbench.tui.theme import MUTED
from workbench.util.text import one_line

T = TypeVar("T")


class Option(NamedTuple, Generic[T]):
    value: T
    title: str
    note: str = ""


class Picker(Dialog[T]):
    """`typed` may make one more option out of the text itself, such as a path."""

    AUTO_FOCUS = "Field"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "move(-15)"),
        Binding("pagedown", "move(15)"),
    ]

    def __init__(
        self,
        title: str,
        options: Sequence[Option[T]],
        placeholder: str = "Type to search",
        typed: Callable[[str], Option[T] | None] = lambda text: None,
    ) -> None:
        super().__init__(title, "tall")
        self._options = options
        self._typed = typed
        self._found: list[Option[T]] = []
        self._narrowed_by: str | None = None
        self._field = Field(placeholder=placeholder)
        self._list = LineView(listing=True, id="list")
        self._list.can_focus = False

    def parts(self) -> Iterable[Widget]:
        return self._field, self._list

    def hints(self) -> list[Hint]:
        return [("enter", "choose", "choose"), ("esc", "close", "close")]

    def on_mount(self) -> None:
        self._narrow()

    def on_input_changed(self) -> None:
        self._narrow()

    def _narrow(self) -> None:
        text = self._field.value.strip()
        if text == self._narrowed_by:
            return
        self._narrowed_by, words = text, text.casefold().split()
        found = [each for each in self._options if all(w in f"{each.title} {each.note}".casefold() for w in words)]
        found.sort(key=lambda each: not each.title.casefold().startswith(text.casefold()))
        if text and (extra := self._typed(text)) and all(extra.value != each.value for each in found):
            found.append(extra)
        self._found, self._list.cursor = found, 0 if found else None
        rows = Lazy(len(found), lambda n: [line(one_line(found[n].title, 200), right=[(found[n].note, MUTED)])])
        self._list.show(rows or [[line(("Nothing matches." if text else "Nothing yet.", MUTED))]], from_top=True)

    def action_move(self, count: int) -> None:
        if self._found:
            self._list.action_move(count)

    def on_input_submitted(self) -> None:
        self.action_choose()

    def action_choose(self) -> None:
        self._narrow()
        if self._list.cursor is not None:
            self.answer(self._found[self._list.cursor].value)

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        if chosen.section < len(self._found):
            self.answer(self._found[chosen.section].value)
