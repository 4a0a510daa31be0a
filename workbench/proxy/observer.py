"""The callbacks through which an attachment reports what happens."""


class ProxyObserver:
    """Override what you need. Each is called on the event loop. Finished steps come through `Session.listeners`."""

    def on_delta(self, kind: str, text: str, /) -> None:
        """More has arrived of the reply that will be added to the branch in view."""

    def on_hold(self) -> None:
        """Something was held or released, so `Attachment.held` and `Attachment.next_action` may have changed."""

    def on_output(self, text: str) -> None:
        """The program printed this, where its output is captured."""

    def on_exit(self, status: int) -> None:
        """The program ended. A signal gives 128 plus its number."""

    def on_divergence(self, message: str) -> None:
        """A replayed program sent a request that is not in the recording. Only the first time is reported."""

    def on_notice(self, message: str) -> None:
        """Anything else that the user should know."""
