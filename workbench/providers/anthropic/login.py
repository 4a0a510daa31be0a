"""The credential for the Anthropic SDK, which would not find a login that only the agent's .env names."""

import json
import os
from pathlib import Path

import anthropic
import httpx2

from workbench.agent.environment import ANTHROPIC_LOGIN_VARIABLES, Environment
from workbench.providers.network import http_options
from workbench.util.json_fields import Json, as_dict


def credential_options(environment: Environment, url: str) -> Json:
    """The SDK's arguments for the credential, in its own order: a key, a token, a profile, a federation."""
    if key := environment.get("ANTHROPIC_API_KEY"):
        return {"api_key": key}
    if token := environment.get("ANTHROPIC_AUTH_TOKEN"):
        return {"auth_token": token}
    if all(environment.get(name, "") == os.environ.get(name, "") for name in ANTHROPIC_LOGIN_VARIABLES):
        return {}
    if environment.get("ANTHROPIC_FEDERATION_RULE_ID") and not environment.get("ANTHROPIC_PROFILE"):
        return {"credentials": _federation(environment, url)}
    return {"config": _profile(environment)}


def _profile(environment: Environment) -> Json:
    directory = Path(environment.get("ANTHROPIC_CONFIG_DIR") or "~/.config/anthropic").expanduser()
    active = directory / "active_config"
    name = environment.get("ANTHROPIC_PROFILE")
    if not name and active.is_file():
        name = active.read_text(encoding="utf-8").strip()
    file_name = f"{name or 'default'}.json"
    if Path(file_name).name != file_name:
        raise ValueError(f"{name!r} is not the name of a profile.")
    config = as_dict(json.loads((directory / "configs" / file_name).read_bytes()))
    default_location = {"credentials_path": str(directory / "credentials" / file_name)}
    return config | {"authentication": default_location | as_dict(config.get("authentication"))}


def _federation(environment: Environment, url: str) -> anthropic.WorkloadIdentityCredentials:
    token_file = environment.get("ANTHROPIC_IDENTITY_TOKEN_FILE")
    token = environment.get("ANTHROPIC_IDENTITY_TOKEN", "")
    organization = environment.get("ANTHROPIC_ORGANIZATION_ID")
    if not organization or not (token_file or token):
        raise ValueError("a federation needs ANTHROPIC_ORGANIZATION_ID and ANTHROPIC_IDENTITY_TOKEN_FILE.")
    return anthropic.WorkloadIdentityCredentials(
        identity_token_provider=anthropic.IdentityTokenFile(token_file) if token_file else lambda: token,
        federation_rule_id=environment["ANTHROPIC_FEDERATION_RULE_ID"],
        organization_id=organization,
        service_account_id=environment.get("ANTHROPIC_SERVICE_ACCOUNT_ID"),
        workspace_id=environment.get("ANTHROPIC_WORKSPACE_ID") or None,
        scope=environment.get("ANTHROPIC_SCOPE"),
        http_client=httpx2.Client(**http_options(environment, url)),
    )
