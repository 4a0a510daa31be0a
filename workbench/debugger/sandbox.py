"""Operations on the tools' state: their Python, the writes that make a result doubtful, and the sandbox's files."""

import base64
from pathlib import Path

from workbench.debugger.agent import AgentOperations
from workbench.debugger.core import BranchRef, StepRef
from workbench.errors import InputError
from workbench.session.effects import state_notes
from workbench.session.steps import Result, SandboxFile


class SandboxOperations(AgentOperations):
    @property
    def tools_python(self) -> str:
        """Which Python runs the tools, and why. Its version is known once it has imported them."""
        from workbench.agent.interpreter import find_interpreter

        python = str(find_interpreter(self.agent)).removeprefix(f"{self.agent.folder}/")
        toolbox = self._runtime.toolboxes.get("")
        return f"Python {toolbox.python_version}, {python}" if toolbox and toolbox.python_version else python

    def state_notes(self, *, branch: BranchRef = None) -> list[str]:
        """A sentence for each write because of which a result on the branch may not be the run's true answer."""
        return state_notes(self.get_branch(branch).history.steps)

    def sandbox_files(self, step: StepRef | None = None, *, branch: BranchRef = None) -> list[SandboxFile]:
        """The files that one call created or changed. Without `step`, the last version of each on the branch."""
        chosen = self.get_branch(branch)
        steps = chosen.history.steps if step is None else [self._get_step(chosen, step)]
        latest = {file.path: file for each in steps if isinstance(each, Result) for file in each.files}
        return [file for file in latest.values() if file.change != "deleted"]

    def save_files(self, files: list[SandboxFile], directory: Path | str, *, replace: bool = False) -> list[str]:
        """Write files of `sandbox_files` under a directory. Returns a warning for each that is not there as it was."""
        root = Path(directory).resolve()
        kept = [file for file in files if file.data is not None]
        try:
            contents = {_target(root, file, replace=replace): base64.b64decode(file.data or "") for file in kept}
            for target, data in contents.items():
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(data)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot save the files in {directory}: {error}.") from error
        warnings = [f"{file.path} is not saved: it was too large to keep." for file in files if file.data is None]
        return warnings + [f"{file.path} has a label where a secret was." for file in kept if file.masked]


def _target(root: Path, file: SandboxFile, *, replace: bool) -> Path:
    target = (root / file.path).resolve()
    if not target.is_relative_to(root):  # a session may name any path
        raise InputError(f"{file.path} lies outside {root}, so nothing is saved.")
    if target.exists() and not replace:
        raise InputError(f"{target} already exists, so nothing is saved. Choose another folder.")
    return target
