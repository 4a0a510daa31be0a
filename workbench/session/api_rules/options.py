"""The request options that only some of Claude's models take."""

import re

from workbench.session.blocks import without
from workbench.util.json_fields import Json, as_dict

_NO_EFFORT = re.compile(r"claude-(3|(haiku|sonnet)-4-5|[a-z]+-4(-[01])?(?!-?\d{1,2}\b))")
_LACKS_LEVEL = {"max": re.compile(r"claude-opus-4-5"), "xhigh": re.compile(r"claude-[a-z]+-4-[56]")}


def with_accepted_effort(options: Json, model: str, repairs: list[str]) -> Json:
    """Return the options with an effort that the model takes, or none. A change is described in `repairs`."""
    config = as_dict(options.get("output_config"))
    effort = str(config.get("effort", ""))
    if effort and _NO_EFFORT.search(model):
        repairs.append(f"Left out effort: {model} does not take it.")
        rest = without(config, "effort")
        return options | {"output_config": rest} if rest else without(options, "output_config")
    if effort in _LACKS_LEVEL and _LACKS_LEVEL[effort].search(model):
        repairs.append(f'Sent effort "{effort}" as "high": {model} does not take it.')
        return options | {"output_config": config | {"effort": "high"}}
    return options
