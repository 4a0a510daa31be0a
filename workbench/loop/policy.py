"""Everything besides the session that decides the next action: the current agent, limits, breakpoints and consent."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from msgspec import structs

from workbench.agent.settings import Limits, Settings
from workbench.analysis.query import Query
from workbench.loop.consent import Consent
from workbench.loop.external import merge_specs
from workbench.session.history import History, ToolInvocation
from workbench.session.loads import files_loaded
from workbench.session.spec import AgentSpec
from workbench.session.steps import Result, Stop
from workbench.session.tree import Session


@dataclass(frozen=True)
class Policy:
    """Plain data, with no callback and no path to open. `AgentRuntime` reads the files, and puts their text here."""

    specs: dict[str, AgentSpec]  # by agent name; "" is the main agent
    limits: Limits = field(default_factory=Limits)
    breakpoints: tuple[Query, ...] = ()
    consent: Consent = field(default_factory=Consent)
    blocker: Stop | None = None  # something that the user must settle before any model is asked
    merges_external: bool = True  # keep another program's prompt and tools where the folder has none
    # The current text of each loaded skill file, by agent name and "skill/file". None keeps the recorded text.
    skill_files: Mapping[tuple[str, str], str] | None = None
    # The settings with which another program's run keeps its own model. None where the user has chosen a model.
    external_model_settings: Settings | None = None
    # Today's hash of each file in a result's `ran_files`, by agent name and path.
    file_hashes: Mapping[tuple[str, str], str] = field(default_factory=dict)

    def ran_old_code(self, agent: str, result: Result) -> bool:
        """Whether a script or a module that produced this result has been saved since."""
        return any(self.file_hashes.get((agent, path), then) != then for path, then in result.ran_files.items())

    def spec(self, session: Session, history: History, name: str, scope: str) -> AgentSpec:
        """Return the agent called `name` as it works in `scope` from now on."""
        main = self.specs[""]
        current = self.specs.get(name) or AgentSpec(name=name, model=main.model, options=main.options)

        loads = (load for load in history.file_loads if load.call.scope == scope and load.spec.name == name)
        if changed := self.changed_skill_files(loads):
            current = structs.replace(current, skill_files=changed)

        external = history.external.get(scope)
        if external is None and not scope:
            external = session.external
        if external and self.merges_external:
            return merge_specs(external, current, self.external_model_settings)
        return current

    def changed_skill_files(self, loads: Iterable[ToolInvocation]) -> dict[str, str]:
        """Return the current text of the skill files that have changed since these calls loaded them."""
        changed = {}
        current = self.skill_files or {}
        for load in loads:
            for file, as_loaded in files_loaded(load.call, load.result).items():
                text = current.get((load.spec.name, file), as_loaded)
                if text.strip() != as_loaded.strip():
                    changed[file] = text
        return changed
