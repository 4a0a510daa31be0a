"""A copy of a session that is safe to share: without secrets, e-mail addresses, phone numbers and card numbers."""

from collections.abc import Mapping

from msgspec import structs

from workbench.session.steps import Fork, Reply
from workbench.session.tree import Session
from workbench.util.redaction import export_masker


def masked(session: Session, *environments: Mapping[str, str]) -> Session:
    """Copy a session with every step masked.

    Masking the steps rather than the finished report leaves nothing for a format to forget, escape or cut in two.
    """
    masker = export_masker(*environments)
    steps = [structs.replace(step, wire=None) if isinstance(step, Reply) else step for step in session.steps.values()]
    masked_steps = masker.value(steps)
    if masker.trace_secrets():
        masked_steps = masker.value(steps)

    copy = Session()
    new_ids = {0: 0}
    for step in masked_steps:
        relinked = structs.replace(step, source=new_ids.get(step.source, 0))
        if isinstance(step, Fork):
            relinked = structs.replace(relinked, left=new_ids.get(step.left, 0))
        new_ids[step.id] = copy.add(relinked, new_ids[step.parent]).id
    copy.switch(copy.branch_of(new_ids[session.head]))
    return copy
