"""The files that the user attached to messages, as a sandbox gets them, so that a script can open them."""

import base64
import io
from pathlib import PurePosixPath

from workbench.errors import InputError
from workbench.session.history import History
from workbench.session.steps import MessageFile

ATTACHMENTS_FOLDER = "attachments"


def attached_files(history: History) -> dict[str, MessageFile]:
    """The files of a run's messages, by their path in the sandbox. Of two with one name, the later stands."""
    files = {}
    for message in history.messages:
        for file in message.files:
            name = PurePosixPath(file.name).name  # a session may name any path
            if file.data and name not in ("", ".."):
                files[f"{ATTACHMENTS_FOLDER}/{name}"] = file
    return files


def pack_attached(files: dict[str, MessageFile]) -> str:
    """Archive the files as they were sent to the model, in base64. Raises InputError for a damaged one."""
    import tarfile  # kept out of the launch

    buffer = io.BytesIO()
    with tarfile.TarFile(fileobj=buffer, mode="w") as archive:
        for path, file in files.items():
            try:
                data = file.data.encode() if file.is_text else base64.b64decode(file.data)
            except ValueError as error:
                raise InputError(f"The attached file {file.name} is damaged: {error}.") from None
            entry = tarfile.TarInfo(path)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return base64.b64encode(buffer.getvalue()).decode()
