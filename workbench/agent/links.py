"""Symbolic links that lead out of the opened folder. What is behind one is read only once the user agrees."""

from pathlib import Path

from workbench.agent.files import FolderScan
from workbench.agent.trust import TrustGate


class LinkCheck:
    """Decides which of one agent's paths may be read."""

    def __init__(self, gate: TrustGate, scan: FolderScan, readable: tuple[Path, ...]) -> None:
        self._gate = gate
        self._links = scan.links
        self._readable = readable  # the opened folder, and the targets of the agreed links that lead to this agent

    def allows(self, path: str) -> bool:
        """Whether the user has agreed to each link on the way to a path. A linked directory is asked about once."""
        readable = list(self._readable)
        for link, target in self._links_along(path):
            if not _is_under(target, readable) and not self._ask(link, target):
                return False
            readable.append(target)
        return True

    def leads_out(self, path: str) -> bool:
        return any(not _is_under(target, list(self._readable)) for _, target in self._links_along(path))

    def readable_from(self, path: str) -> tuple[Path, ...]:
        """The directories that the sub-agent at an allowed path may link to without a further question."""
        return (*self._readable, *(target for _, target in self._links_along(path)))

    def _links_along(self, path: str) -> list[tuple[str, Path]]:
        """The links among a path's directories and the path itself, outermost first, with their targets."""
        if not self._links:
            return []
        names = path.split("/")
        prefixes = ("/".join(names[:length]) for length in range(1, len(names) + 1))
        return [(prefix, self._links[prefix]) for prefix in prefixes if prefix in self._links]

    def _ask(self, link: str, target: Path) -> bool:
        shown = self._gate.place + link
        target_text = str(target).encode(errors="backslashreplace").decode()  # a name need not be valid UTF-8
        return self._gate.allows(
            token=f"link:{shown}",
            value=str(target),
            question=f"Follow the link {shown}?",
            explanation=f"{shown} is a link that leads out of the folder. What it holds may be sent to the model:",
            subject=f"{shown} -> {target_text}",
            if_declined="Go on without it",
        )


def _is_under(path: Path, directories: list[Path]) -> bool:
    return any(path.is_relative_to(directory) for directory in directories)
