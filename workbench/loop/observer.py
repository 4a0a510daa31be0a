"""What a runner reports while it works."""

from workbench.loop.actions import Action


class RunObserver:
    """Callbacks for work in progress. Finished steps are reported through `Session.listeners` instead."""

    def on_action(self, action: Action) -> None:
        """An action is about to be performed."""

    def on_delta(self, kind: str, text: str, /) -> None:
        """A piece of the model's reply has streamed in."""

    def on_retry(self, message: str) -> None:
        """A model request or a tool call failed, and will be tried again."""

    def on_reload(self, changed: list[str]) -> None:
        """These files of the agent were saved, and have been read again."""
