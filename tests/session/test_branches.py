"""Long branches share the work on their common beginning, and that changes nothing that can be seen."""

import random

from tests.support.api import call
from tests.support.story import Story
from workbench.session.history import History
from workbench.session.request import RequestBuilder


def long_story():
    """Its forks fall everywhere: far back, near the end, and between the results of one reply."""
    story, rng = Story(), random.Random(1)
    for turns in (150, *[1, 30] * 8):
        for n in range(turns):
            story.reply(call("status", id=n % 3), call("refund"))
            story.result(f"on branch {len(story.branches)}", 0)
            story.result("refunded", 1)
            story.reply("Done.")
            story.user("And now?")
        story.fork_after(rng.choice(story.path()[-rng.choice([10, 300]) :]))
        story.result("by hand", 1)
    return story


def indexes(history):
    history.index_essential_keys()  # which is otherwise filled on use
    return vars(history)


def test_a_trail_is_the_same_whichever_was_made_before_it():
    story = long_story()
    for step in [*story.steps.values()][::7]:  # every kind of place that a path may end at
        path = story.path(step.id)
        assert indexes(story.branch.histories.of(path)) == indexes(History(path))
    for branch in story.branches:
        assert indexes(branch.history) == indexes(History(branch.path()))


def test_a_request_is_the_same_whichever_was_built_before_it():
    story = long_story()
    builder, path = RequestBuilder(story), story.path(story.branches[0].tip)
    for steps in [*(path[:length] for length in range(len(path), 400, -23)), *(b.path() for b in story.branches)]:
        assert builder.build(steps) == RequestBuilder(story).build(steps)
