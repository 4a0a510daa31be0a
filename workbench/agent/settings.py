"""workbench.toml. Every key is optional."""

import math
import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from workbench.agent.files import SETTINGS_FILE, FolderScan, read_text
from workbench.errors import WorkbenchError
from workbench.session.spec import SkillMode, default_options
from workbench.util.json_fields import Json

Count = Annotated[int, Meta(ge=0)]
Amount = Annotated[float, Meta(ge=0)]
Positive = Annotated[int, Meta(gt=0)]

_FOREVER = 1e9  # seconds, in place of `inf`, which a session file cannot hold
# Claude 4.5 and older refuse adaptive thinking, and their manual kind cannot survive an edited history.
_BEFORE_ADAPTIVE_THINKING = re.compile(r"claude-(3|[a-z]+-4(-[015])?(?!-?\d{1,2}\b))")


class Limits(Struct, frozen=True):
    """The most that a run may spend on one user message. 0 turns a limit off."""

    model_calls: Count = 20
    repeats: Count = 3
    cycles: Count = 2
    seconds: Amount = 600
    tokens: Count = 0
    cost: Amount = 2.0


class Price(Struct, frozen=True):
    """One [prices.MODEL] table, in dollars for a million tokens. Cached tokens cost as `input` unless it says."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None


class ToolSettings(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One [tools.NAME] table. None keeps the value that the tool declares, or the default."""

    read_only: bool | None = None
    untrusted: bool | None = None
    timeout: Annotated[float, Meta(gt=0)] | None = None
    retries: Count | None = None
    max_result_chars: Positive | None = None
    ttl: Amount | None = None
    cache_ttl: Amount | None = None
    requires: tuple[str, ...] | None = None
    dry_run: str | None = None
    sandbox: bool | None = None

    @property
    def given(self) -> Json:
        """The settings that have a value, by name."""
        values = structs.asdict(self).items()
        return {name: _FOREVER if value == math.inf else value for name, value in values if value is not None}


class Settings(Struct, frozen=True):
    """The whole file. docs/agent.md describes each key."""

    model: str = ""  # empty: the calling agent's, or the default
    description: str = ""  # of a sub-agent, for the agent that calls it
    max_tokens: Positive | None = None
    thinking: bool = True
    effort: Literal["", "low", "medium", "high", "xhigh", "max"] = ""
    prompt_cache: bool = True
    betas: tuple[str, ...] = ()
    server_tools: tuple[Json, ...] = ()
    allow_tools: tuple[str, ...] = ("*",)
    read_result: bool = False
    python: str = ""  # empty: the folder's .venv, else $VIRTUAL_ENV, else our own
    sandbox: bool = False
    sandbox_memory: Count = 4000  # megabytes, for all the processes of one sandbox
    builtin_tools: tuple[Literal["bash", "read", "write", "edit"], ...] = ()
    pass_env: tuple[str, ...] = ()
    mask_secrets: bool = True
    concurrency: Positive | None = None  # None adapts to the API's rate limits
    helper_model: str = ""  # it judges and plays the user. Empty: the agent's model
    api_retries: Count = 2
    detect_truncation: bool = True
    limits: Limits = Limits()
    prices: dict[str, Price] = {}  # by model
    tools: dict[str, ToolSettings] = {}
    skills: dict[str, SkillMode] = {}

    def request_options(self, model: str) -> Json:
        """The fields that these settings add to each request for a model."""
        options: Json = {"max_tokens": self.max_tokens} if self.max_tokens else default_options(model)
        if self.thinking and "claude" in model and not _BEFORE_ADAPTIVE_THINKING.search(model):
            options["thinking"] = {"type": "adaptive", "display": "summarized"}
        if self.effort:
            options["output_config"] = {"effort": self.effort}
        if self.prompt_cache:
            options["cache_control"] = {"type": "ephemeral"}
        return options


def save_setting(folder: Path, keys: tuple[str, ...], value: str | bool) -> None:
    """Set one value in workbench.toml, keeping its comments and layout. `keys` is such as ("skills", "tone")."""
    import tomlkit  # only this function needs it

    existing = FolderScan(folder).settings
    try:
        document = tomlkit.parse(read_text(folder, existing) if existing else "")
        table: Json = document
        for key in keys[:-1]:
            table = table.setdefault(key, tomlkit.table(is_super_table=key != keys[-2]))
        table[keys[-1]] = value
        target = (folder / (existing or SETTINGS_FILE)).resolve()
        draft = target.with_name(f".{target.name}.new")  # a full disk must not leave half of the settings
        draft.write_text(tomlkit.dumps(document), encoding="utf-8")
        if existing:
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise WorkbenchError(f"Cannot change {SETTINGS_FILE}: {error}") from error
