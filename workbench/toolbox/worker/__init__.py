"""The code that runs inside a worker process, beside the user's tools.

It runs on the project's Python, 3.10 or newer, so it imports only the standard library, `workbench.authoring`, and
a library that a tool itself uses.
"""

from typing import Any

Json = dict[str, Any]
