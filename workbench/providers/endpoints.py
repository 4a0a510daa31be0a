"""Which server a model's name stands for, and in which wire format it is asked."""

import hashlib
import re

from workbench.agent.environment import DEFAULT_BASE_URLS, Environment
from workbench.providers.backend import OFFLINE
from workbench.session.spec import OPENAI_PREFIXES, RESPONSES_PREFIX
from workbench.session.steps import Endpoint, Reply

_OPENAI_ITSELF = re.compile(r"https://([\w-]+\.)?api\.openai\.com(:443)?(/|$)", re.IGNORECASE)


def openai_base_url(environment: Environment) -> str:
    """The older variable counts too, or the key that is meant for its server would go to OpenAI."""
    named = environment.get("OPENAI_BASE_URL") or environment.get("OPENAI_API_BASE")
    return named or DEFAULT_BASE_URLS["OPENAI_BASE_URL"]


def server_id(base_url: str) -> str:
    """What a session stores to tell servers apart. It is a hash, since a URL may hold a secret."""
    return hashlib.sha256(base_url.rstrip("/").removesuffix("/v1").encode(errors="replace")).hexdigest()[:12]


def endpoint_for(model: str, environment: Environment) -> Endpoint | None:
    """Where a model is asked. None for the offline stand-in."""
    if model == OFFLINE:
        return None
    if not model.startswith(OPENAI_PREFIXES):
        url = environment.get("ANTHROPIC_BASE_URL") or DEFAULT_BASE_URLS["ANTHROPIC_BASE_URL"]
        return Endpoint(server=server_id(url))
    url = openai_base_url(environment)
    if model.startswith(RESPONSES_PREFIX) or _OPENAI_ITSELF.match(url):
        return Endpoint(format="responses", server=server_id(url))
    return Endpoint(format="chat", server=server_id(url))


def endpoint_of(reply: Reply, model: str) -> Endpoint | None:
    """Where a past reply of `model` was asked for, as far as that is known."""
    if reply.endpoint or not model.startswith(OPENAI_PREFIXES):
        return reply.endpoint
    return Endpoint(format="responses" if model.startswith(RESPONSES_PREFIX) else "chat")
