"""What the tests of every importer ask of a session."""

import json

from genai_prices import calc_price, extract_usage

from tests.support.rules import check_request
from workbench.importers.reading import read_session
from workbench.session.request import RequestBuilder
from workbench.session.steps import User, text_blocks


def opened(folder, document):
    path = folder / "run.json"
    path.write_text(json.dumps(document, indent=1))
    return read_session(path)


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def of_kind(session, kind):
    return [step for step in session.steps.values() if isinstance(step, kind)]


def list_price(model, usage):
    """What genai-prices charges for a whole usage, with no cached rates in between. None if it knows no price."""
    try:
        counts = extract_usage({"model": "claude-sonnet-5-6", "usage": usage}, provider_id="anthropic").usage
        return float(calc_price(counts, model).total_price)
    except (LookupError, ValueError):
        return None


def outline(steps):
    """Such as "setup user reply /0:user result"."""
    return " ".join((f"{step.scope}:" if step.scope else "") + type(step).__name__.lower() for step in steps)


def continued(session, branch=None):
    """The request after one more message, which the API's rules must accept."""
    step = session.add(User(content=text_blocks("Go on.")), (branch or session.branch).tip)
    body = RequestBuilder(session).build(session.path(step.id)).data
    check_request({"max_tokens": 1} | body if body["model"].startswith("openai") else body)  # OpenAI needs no limit
    return body


def check_every_branch(session):
    for branch in list(session.branches):
        continued(session, branch)
