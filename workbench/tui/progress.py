"""What is known of the action in progress."""

from msgspec import Struct, field

from workbench.loop.actions import Action


class Progress(Struct):
    action: Action | None = None
    deltas: list[tuple[str, str]] = field(default_factory=list)  # a new list for each attempt at a reply
    retry: str = ""  # why the last attempt failed
    pausing: bool = False

    def clear(self) -> None:
        """Forget the action that has ended. A pause that was asked for still stands."""
        self.action = None
        self.deltas = []
        self.retry = ""
