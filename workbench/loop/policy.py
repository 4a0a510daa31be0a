"""All that decides the next action besides the session: today's agent, limits, breakpoints and consent."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from msgspec import structs

from workbench.agent.settings import Limits
from workbench.analysis.query import Query
from workbench.loop.consent import Consent
from workbench.loop.external import merge_specs
from workbench.session.history import History, ToolInvocation
from workbench.session.loads import files_loaded
from workbench.session.spec import AgentSpec
from workbench.session.steps import Stop
from workbench.session.tree import Session
from workbench.util.json_fields import Json


@dataclass(frozen=True)
class Policy:
    specs: dict[str, AgentSpec]  # by agent name; "" is the main agent
    limits: Limits = Limits()  # noqa: RUF009 (immutable)
    breakpoints: tuple[Query, ...] = ()
    consent: Consent = field(default_factory=Consent)
    blocker: Stop | None = None  # something that must be settled before any model is asked
    merges_external: bool = True  # keep a transcript's own prompt and tools where the folder has none
    # Today's text of each loaded skill file, by agent name and "skill/file". None keeps them as they were recorded.
    skill_files: Mapping[tuple[str, str], str] | None = None
    options_for: Callable[[str], Json] | None = None  # any model's request options; None where the user chose a model

    def spec(self, session: Session, history: History, name: str, scope: str) -> AgentSpec:
        """The agent that works in `scope` from now on."""
        main = self.specs[""]
        current = self.specs.get(name) or AgentSpec(name=name, model=main.model, options=main.options)
        loads = (load for load in history.file_loads if (load.call.scope, load.spec.name) == (scope, name))
        if changed := self.changed_skill_files(loads):
            current = structs.replace(current, skill_files=changed)
        external = history.external.get(scope) or (None if scope else session.external)
        return merge_specs(external, current, self.options_for) if external and self.merges_external else current

    def changed_skill_files(self, loads: Iterable[ToolInvocation]) -> dict[str, str]:
        """Today's text of the skill files that have changed since these calls loaded them."""
        changed = {}
        current = self.skill_files or {}
        for load in loads:
            for file, as_loaded in files_loaded(load.call, load.result).items():
                text = current.get((load.spec.name, file), as_loaded)
                if text.strip() != as_loaded.strip():
                    changed[file] = text
        return changed
