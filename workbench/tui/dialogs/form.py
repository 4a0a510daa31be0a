"""A few values to type, with what they would come to shown before anything is done."""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.timer import Timer
from textual.widget import Widget

from workbench.errors import InputError
from workbench.tui.dialogs.base import Dialog, Hint
from workbench.tui.lines.bar import Bar
from workbench.tui.lines.blocks import BLANK, Document, Section, paragraph
from workbench.tui.lines.fields import Field
from workbench.tui.lines.view import LineView
from workbench.tui.theme import BAD

T = TypeVar("T")

_TYPING_SECONDS = 0.25  # an estimate builds a request, which is too slow for every letter
_MOST = 1000


class Blank(NamedTuple):
    label: str
    value: str = ""
    placeholder: str = ""


class Form(Dialog[T]):
    """`plan` takes a text for each blank, and does nothing yet. Its `InputError` is shown in place of `describe`."""

    AUTO_FOCUS = "Field"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("up", "app.focus_previous"), Binding("down", "app.focus_next")]

    def __init__(
        self,
        title: str,
        blanks: Sequence[Blank],
        plan: Callable[..., T],
        describe: Callable[[T], Section],
        help: Document = (),
    ) -> None:
        super().__init__(title)
        self._plan, self._describe, self._help = plan, describe, help
        self._fields = {blank.label: Field(blank.value, blank.placeholder) for blank in blanks}
        self._note = LineView(id="body")
        self._note.can_focus = False
        self._timer: Timer | None = None

    def parts(self) -> Iterable[Widget]:
        for label, field in self._fields.items():
            yield Horizontal(Bar([label]), field, classes="blank")
        yield self._note

    def hints(self) -> list[Hint]:
        more = [("tab", "next field", "app.focus_next")] * (len(self._fields) > 1)
        return [("enter", "start", "submit"), *more, ("esc", "cancel", "close")]

    def on_mount(self) -> None:
        self._preview()

    def on_input_changed(self) -> None:
        if self._timer:
            self._timer.stop()
        self._timer = self.set_timer(_TYPING_SECONDS, self._preview)

    def _preview(self) -> T | None:
        planned = None
        try:
            planned = self._plan(*(field.value.strip() for field in self._fields.values()))
            note = self._describe(planned)
        except InputError as error:
            note = [paragraph((str(error), BAD))]
        self._note.show([[BLANK, *note], [BLANK] * bool(self._help), *self._help], from_top=True)
        return planned

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_submit(self) -> None:
        if (planned := self._preview()) is not None:
            self.answer(planned)


def count_of(text: str) -> int:
    if not text.isdecimal() or len(text) > 9 or not 1 <= int(text) <= _MOST:
        raise InputError(f"Give a number from 1 to {_MOST}, not {text!r}.")
    return int(text)
