"""Moving a docstring's notes on arguments into the schema. A worker cannot: its Python may lack the parser."""

import re

from workbench.toolbox.worker.schemas import legal_key
from workbench.util.json_fields import Json

_INDENTED = r"(?:\n+[ \t].*)*\n*"
# The notes in Google's, Sphinx's or NumPy's style.
_ARGUMENT_NOTES = re.compile(
    rf"^(?:Args|Arguments|Params|Parameters):{_INDENTED}|^[:@](?:param|arg|type) .*{_INDENTED}"
    rf"|^Parameters\n-+\n(?:[\w*, ]+(?: ?:.*)?$(?!\n-){_INDENTED})*",
    re.MULTILINE,
)


def with_argument_notes(definition: Json) -> Json:
    """Take a definition whose description is a whole docstring, and describe each argument where it is declared."""
    import docstring_parser

    docstring = "\n".join(line.rstrip() for line in definition["description"].splitlines())  # "Args: " is no heading
    notes = docstring_parser.parse(docstring).params
    properties = dict(definition["input_schema"]["properties"])
    for note in notes:
        key = legal_key(note.arg_name)
        if not note.description or key not in properties:
            continue
        text = " ".join(note.description.split())
        if "description" not in properties[key]:
            properties[key] = properties[key] | {"description": text}
        elif properties[key]["description"] == note.arg_name != key:  # it was renamed, and has only its real name
            properties[key] = properties[key] | {"description": f"{note.arg_name}: {text}"}
    description = _ARGUMENT_NOTES.sub("", docstring) if notes else docstring
    schema = definition["input_schema"] | {"properties": properties}
    return definition | {"description": description.strip(), "input_schema": schema}
