"""All that decides the next action besides the session: today's agent, limits, breakpoints and consent."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec import structs

from workbench.agent.settings import Limits
from workbench.loop.consent import Consent
from workbench.loop.foreign import adopt
from workbench.session.blueprint import Blueprint, Json
from workbench.session.loads import files_loaded
from workbench.session.query import Query
from workbench.session.steps import Stop
from workbench.session.trail import Exchange, Trail
from workbench.session.tree import Session


@dataclass(frozen=True)
class Policy:
    blueprints: dict[str, Blueprint]  # by agent name; "" is the main agent
    limits: Limits = Limits()  # noqa: RUF009 (immutable)
    breakpoints: tuple[Query, ...] = ()
    consent: Consent = field(default_factory=Consent)
    blocker: Stop | None = None  # something that must be settled before any model is asked
    adopts_foreign: bool = True  # keep a transcript's own prompt and tools where the folder has none
    read_skill_file: Callable[[str, str], str] | None = None  # today's text, given an agent's name and a "skill/file"
    options_for: Callable[[str], Json] | None = None  # any model's request options; None where the user chose a model

    def blueprint(self, session: Session, trail: Trail, name: str, scope: str) -> Blueprint:
        """The agent that works in `scope` from now on."""
        main = self.blueprints[""]
        today = self.blueprints.get(name) or Blueprint(name=name, model=main.model, options=main.options)
        loads = (load for load in trail.file_loads if (load.call.scope, load.blueprint.name) == (scope, name))
        if changed := self.changed_skill_files(loads):
            today = structs.replace(today, skill_files=changed)
        foreign = trail.foreign.get(scope) or (None if scope else session.foreign)
        return adopt(foreign, today, self.options_for) if foreign and self.adopts_foreign else today

    def changed_skill_files(self, loads: Iterable[Exchange]) -> dict[str, str]:
        """A skill's folder may be large, so only the files that the model has loaded are read."""
        changed = {}
        for load in loads:
            for file, then in files_loaded(load.call, load.result).items():
                if self.read_skill_file and (text := self.read_skill_file(load.blueprint.name, file)).strip() != then:
                    changed[file] = text
        return changed
