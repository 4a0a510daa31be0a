"""The search alone against each family, with no requests, so that hundreds of runs take seconds."""

from random import Random

from benchmarks.why.families import Family, SearchRun
from workbench.lab.why.hints import prior_weights
from workbench.lab.why.search import Search, Suspect


def simulate(family: Family, seed: int, budget: int = 200) -> SearchRun:
    chance = Random(f"{family.name} {seed}")
    message, lookup = family.lines, family.lines + 1  # they follow the lines, and are searched after them
    decoy, *planted = chance.sample(range(family.lines), family.planted + 1)
    if family.in_message:
        planted = [message]
    texts = ["A harmless rule."] * family.lines
    for line in planted if family.shares_a_word else []:
        texts[line] = "Escalate."
    if family.misleads:
        texts[decoy] = "Escalate."
    suspects = [Suspect(weight) for weight in prior_weights(texts, "escalate")] + [Suspect(stage=1)]
    if family.needs_lookup:
        suspects.append(Suspect(stage=2))

    def rate(removed: frozenset[int]) -> float:
        if lookup in removed or (family.needs_task and message in removed):
            return 0
        on, off = family.rates
        is_on = family.logic([line not in removed for line in planted])
        return (on if is_on else off) * (1 - family.fade * len(removed) / family.lines)

    search = Search(suspects, Random(seed))
    calls = rounds = 0
    while (probes := search.next_round()) and calls < budget:
        rounds += 1
        for probe in probes:
            calls += 1
            search.record(probe, chance.random() < rate(probe.removed))
    named = {line for cure in search.causes for line in cure}
    causes = set(planted[: family.causes])
    is_right = named == causes if causes else search.end == "none"
    return SearchRun(calls, rounds, is_right, bool(named - causes))
