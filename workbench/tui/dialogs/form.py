"""A dialog with several fields, and a preview of what submitting them would do."""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.timer import Timer
from textual.widget import Widget

from workbench.errors import InputError
from workbench.tui.dialogs.base import Dialog, KeyHint
from workbench.tui.lines.bar import Bar
from workbench.tui.lines.blocks import BLANK, Section, paragraph
from workbench.tui.lines.fields import Field
from workbench.tui.lines.view import LineView
from workbench.tui.theme import BAD, MUTED

T = TypeVar("T")

_DEBOUNCE_SECONDS = 0.25  # a cost estimate builds a request, which is too slow to do for every letter
_MAX_COUNT = 1000


class FormField(NamedTuple):
    """One field of a form: its label, its first value, and what it shows while it is empty."""

    label: str
    value: str = ""
    placeholder: str = ""


def budget_field(calls: str = "") -> FormField:
    """The field for a budget, which starts at this many model calls or else empty."""
    if calls:
        return FormField("spend at most", f"{calls} calls", "such as 40 calls, or $0.50")
    return FormField("spend at most", placeholder="no limit, or such as 40 calls, or $0.50")


class Form(Dialog[T]):
    """Fields to fill in, whose result is what `plan` makes of them.

    `plan` takes the text of each field. It is called as the user types, so it must have no side effects.
    `describe` turns its result into the preview. If `plan` raises `InputError`, the message is shown instead
    and the form cannot be submitted.
    """

    AUTO_FOCUS = "Field"
    BINDINGS: ClassVar[list[BindingType]] = [  # with priority, or the letters after one could go to the old field
        Binding("up,shift+tab", "app.focus_previous", priority=True),
        Binding("down,tab", "app.focus_next", priority=True),
    ]

    def __init__(
        self,
        title: str,
        blanks: Sequence[FormField],
        plan: Callable[..., T],
        describe: Callable[[T], Section],
    ) -> None:
        super().__init__(title)
        self._plan = plan
        self._describe = describe
        self._fields = {blank.label: Field(blank.value, blank.placeholder) for blank in blanks}
        self._preview_view = LineView(id="body")
        self._preview_view.can_focus = False
        self._debounce: Timer | None = None
        self._previewed: list[str] | None = None

    def parts(self) -> Iterable[Widget]:
        """Show each field beside its label, and the preview below them."""
        for label, field in self._fields.items():
            yield Horizontal(Bar([label]), field, classes="form-row")
        yield self._preview_view

    def hints(self) -> list[KeyHint]:
        """Offer to submit, to move between fields if there are several, and to cancel."""
        hints = [("enter", "start", "submit")]
        if len(self._fields) > 1:
            hints.append(("tab", "next field", "app.focus_next"))
        hints.append(("esc", "cancel", "close"))
        return hints

    def on_mount(self) -> None:
        """Preview the first values, once the form shows. In a long session that takes a while."""
        self._preview_view.show([[BLANK, paragraph(("Working out the cost…", MUTED))]])
        self.call_after_refresh(self._preview_if_changed)

    def on_input_changed(self) -> None:
        """Update the preview once the typing pauses."""
        if self._debounce:
            self._debounce.stop()
        self._debounce = self.set_timer(_DEBOUNCE_SECONDS, self._preview_if_changed)

    @property
    def _values(self) -> list[str]:
        return [field.value.strip() for field in self._fields.values()]

    def _preview_if_changed(self) -> None:
        if self._values != self._previewed:
            self._update_preview()

    def _update_preview(self) -> T | None:
        """Show what the current values would do. Return the plan, or None if they are not valid."""
        self._previewed = self._values
        planned = None
        try:
            planned = self._plan(*self._previewed)
            preview = self._describe(planned)
        except InputError as error:
            preview = [paragraph((str(error), BAD))]
        self._preview_view.show([[BLANK, *preview]], from_top=True)
        return planned

    def on_input_submitted(self) -> None:
        """Submit on enter in any field."""
        self.action_submit()

    def action_submit(self) -> None:
        """Answer with the plan, if the values are valid."""
        planned = self._update_preview()
        if planned is not None:
            self.answer(planned)


def parse_count(text: str) -> int:
    """Parse a count, such as a number of samples. Raise `InputError` if it is no whole number or out of range."""
    is_number = text.isdecimal() and len(text) <= 9  # `int` itself refuses thousands of digits
    if not is_number or not 1 <= int(text) <= _MAX_COUNT:
        raise InputError(f"Give a number from 1 to {_MAX_COUNT}, not {text!r}.")
    return int(text)


def parse_step_number(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise InputError(f"Give a step's number, as the history shows it, not {text!r}.")
    return int(text)
