"""A dialog to choose from a list of any length, which typing filters."""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from workbench.tui.dialogs.base import Dialog, KeyHint
from workbench.tui.lines.blocks import LazySequence, Section, line
from workbench.tui.lines.fields import Field
from workbench.tui.lines.view import LineView
from workbench.tui.theme import KEY, MUTED, STRONG
from workbench.util.text import one_line

T = TypeVar("T")

_FEWEST_ROWS = 3
_MOST_ROWS = 23
_ROWS_AROUND_LIST = 7  # the frame, the field and the hints


class PickerOption(NamedTuple, Generic[T]):
    """One row of a picker. `title` and `note` are shown and searched, and `value` is the picker's result."""

    value: T
    title: str
    note: str = ""
    stands_out: bool = False
    only_if_searched: bool = False


class Picker(Dialog[T]):
    """A search field above a list of options. The result is the chosen option's value.

    `typed` may make one more option out of the search text itself, such as a path that is not in the list.
    """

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
        options: Sequence[PickerOption[T]],
        placeholder: str = "Type to search",
        typed: Callable[[str], PickerOption[T] | None] = lambda text: None,
    ) -> None:
        super().__init__(title, "tall")
        self._options = options
        self._typed = typed
        self._matches: list[PickerOption[T]] = []
        self._filtered_by: str | None = None
        self._field = Field(placeholder=placeholder)
        self._list = LineView(listing=True, id="list")
        self._list.can_focus = False

    def parts(self) -> Iterable[Widget]:
        """Show the search field above the list."""
        return self._field, self._list

    def hints(self) -> list[KeyHint]:
        """Offer to choose and to close."""
        return [("enter", "choose", "choose"), ("esc", "close", "close")]

    def on_mount(self) -> None:
        """List all the options, in a frame that fits them and that filtering does not resize."""
        rows = min(max(len(self._options), _FEWEST_ROWS), _MOST_ROWS)
        self.query_one("#frame").styles.height = rows + _ROWS_AROUND_LIST
        self._filter()

    def on_input_changed(self) -> None:
        """Filter the list as the user types."""
        self._filter()

    def _filter(self) -> None:
        """List the options that match the search text, unless they are listed already."""
        text = self._field.value.strip()
        if text == self._filtered_by:
            return
        self._filtered_by = text
        matches = self._matches = self._search(text)
        if matches:
            self._list.cursor = 0
            self._list.show(LazySequence(len(matches), lambda index: _option_row(matches[index])), from_top=True)
        else:
            message = "Nothing matches." if text else "There is nothing to choose from yet."
            self._list.cursor = None
            self._list.show([[line((message, MUTED))]], from_top=True)

    def _search(self, text: str) -> list[PickerOption[T]]:
        """Return the options that have every word of `text`. Those whose title starts with it come first."""
        query = text.casefold()
        words = query.split()
        matches = []
        for option in self._options:
            searched = f"{option.title} {option.note}".casefold()
            if all(word in searched for word in words) and (words or not option.only_if_searched):
                matches.append(option)
        matches.sort(key=lambda option: not option.title.casefold().startswith(query))
        typed_option = self._typed(text) if text else None
        if typed_option and all(typed_option.value != option.value for option in matches):
            matches.append(typed_option)
        return matches

    def action_move(self, count: int) -> None:
        """Move the cursor by `count` options. The focus stays in the search field."""
        if self._matches:
            self._list.action_move(count)

    def on_input_submitted(self) -> None:
        """Choose on enter."""
        self.action_choose()

    def action_choose(self) -> None:
        """Answer with the option under the cursor."""
        self._filter()  # enter may arrive before the message that the text has changed
        if self._list.cursor is not None:
            self.answer(self._matches[self._list.cursor].value)

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        """Answer with the option that was clicked."""
        if chosen.section < len(self._matches):
            self.answer(self._matches[chosen.section].value)


def _option_row(option: PickerOption[T]) -> Section:
    title = one_line(option.title, 200)
    if option.stands_out:
        return [line((title, STRONG), right=[(option.note, KEY)])]
    return [line(title, right=[(option.note, MUTED)])]
