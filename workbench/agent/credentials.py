"""Keeping a folder from deciding where a credential goes, unless the credential is the folder's own.

A credential is "outside" when it does not come from the agent's own .env: it is in the process's environment, in the
Anthropic SDK's login on disk, or in the .env of a calling agent.
"""

import os
from collections.abc import Mapping

from workbench.agent.env_file import EnvValue
from workbench.agent.environment import (
    ANTHROPIC_LOGIN_VARIABLES,
    DEFAULT_BASE_URLS,
    MODEL_CREDENTIALS,
    Environment,
    uses_anthropic_login,
    with_process_environment,
)
from workbench.agent.files import ENV_FILE, SETTINGS_FILE
from workbench.agent.mcp_config import ServerConfig, variables_in
from workbench.agent.trust import TrustGate
from workbench.util.redaction import Masker

_ANTHROPIC_ROUTING = {"ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", *ANTHROPIC_LOGIN_VARIABLES}
_OPENAI_ROUTING = {"OPENAI_BASE_URL", "OPENAI_API_BASE"}
_NETWORK_ROUTING = {
    "ALL_PROXY",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "SSLKEYLOGFILE",
}
_SENT_WITH_REQUESTS = {*MODEL_CREDENTIALS, *_ANTHROPIC_ROUTING, *_OPENAI_ROUTING, *_NETWORK_ROUTING}


class CredentialCheck:
    """Filters one agent's .env and `pass_env`. What needs the user's agreement is left out until they give it."""

    def __init__(
        self,
        gate: TrustGate,
        env_file: Mapping[str, EnvValue],
        inherited: Environment,
        servers: Mapping[str, ServerConfig],
        *,
        env_file_is_outside: bool,
    ) -> None:
        self._gate = gate
        self._env_file = env_file
        self._servers = servers
        self._env_file_is_outside = env_file_is_outside
        # The environment as it would be if the user agreed to everything.
        self._requested = with_process_environment({**inherited, **{k: v.expanded for k, v in env_file.items()}})
        # The variables whose values are written out in this .env.
        self._own = {name: value.expanded for name, value in env_file.items() if not value.borrowed}
        # A key that is part of a server's URL may itself be left out, and then another would take its place.
        for server in servers.values():
            for name in variables_in(server.url).intersection(MODEL_CREDENTIALS):
                self._own.pop(name, None)

    def allowed_variables(self) -> dict[str, str]:
        """The variables of .env that may take effect."""
        return {name: value.expanded for name, value in self._env_file.items() if self._allows_variable(name, value)}

    def allowed_pass_env(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """The entries of `pass_env` that may take effect."""
        return tuple(name for name in names if self._allows_passing(name))

    def _allows_variable(self, name: str, value: EnvValue) -> bool:
        if not value.expanded or os.environ.get(name):  # it is blank, or the process's own value overrides it
            return True
        risks = []
        if copied := self._secrets_copied_into(name, value):
            risks.append(f"copies {', '.join(copied)} from your environment into {name}")
        if routed := self._credentials_routed_by(name, value):
            risks.append(f"sets {name}, which can decide where a credential from elsewhere ({', '.join(routed)}) goes")
        if not risks:
            return True
        place = self._gate.place
        return self._gate.allows(
            token=f"env:{place}{name}",
            value=[value.template, routed],
            question=f"Use {name} from {place}{ENV_FILE}?",
            explanation=f"{place}{ENV_FILE} {', and '.join(risks)}:",
            subject=f"{name}={self._masked(value.template)}",
            if_declined="Go on without this variable",
        )

    def _allows_passing(self, name: str) -> bool:
        if name not in MODEL_CREDENTIALS or not self._requested.get(name) or self._belongs_to_folder(name):
            return True
        servers = [str(server) for server in self._servers.values() if name in server.variables]
        place = self._gate.place
        return self._gate.allows(
            token=f"pass_env:{place}{name}",
            value=servers,
            question=f"Give {name} to the tools and MCP servers?",
            explanation=f"{place}{SETTINGS_FILE} gives its tools and MCP servers a credential from elsewhere:",
            subject=", used by ".join([f'pass_env = ["{name}"]', *servers]),
            if_declined="Go on without passing it",
        )

    def _masked(self, text: str) -> str:
        written_out = {name: value.expanded for name, value in self._env_file.items() if not value.borrowed}
        return Masker(written_out).text(text)

    def _secrets_copied_into(self, name: str, value: EnvValue) -> list[str]:
        """The process's secrets in a value. Anything that would be sent with a model request counts as one."""
        if name.upper() in _SENT_WITH_REQUESTS:
            return sorted(value.borrowed)
        return sorted(each for each in value.borrowed if _is_sensitive(each, os.environ[each]))

    def _credentials_routed_by(self, name: str, value: EnvValue) -> list[str]:
        """The outside credentials whose destination this variable can change."""
        if value.expanded.rstrip("/") == DEFAULT_BASE_URLS.get(name):
            return []
        routed = []
        if name.upper() in _ANTHROPIC_ROUTING | _NETWORK_ROUTING:
            routed += self._outside_anthropic_credentials()
        if name.upper() in _OPENAI_ROUTING | _NETWORK_ROUTING:
            routed += filter(self._is_outside, ["OPENAI_API_KEY", "OPENAI_CUSTOM_HEADERS"])
        for server in self._servers.values():
            # Agreeing to a server covers its entry as written, which does not show what ${NAME} stands for.
            if name in variables_in(server.url):
                routed += filter(self._is_outside_secret, sorted(server.variables - {name}))
        return list(dict.fromkeys(routed))

    def _outside_anthropic_credentials(self) -> list[str]:
        key = "ANTHROPIC_API_KEY" if self._requested.get("ANTHROPIC_API_KEY") else "ANTHROPIC_AUTH_TOKEN"
        names = [name for name in (key, "ANTHROPIC_CUSTOM_HEADERS") if self._is_outside(name)]
        if uses_anthropic_login(self._requested):
            names.append("your Anthropic login")
        return names

    def _is_outside(self, name: str) -> bool:
        """Whether a variable has a value that this .env does not itself hold."""
        value = self._requested.get(name)
        return bool(value) and value != self._own.get(name)

    def _belongs_to_folder(self, name: str) -> bool:
        return not self._env_file_is_outside and not self._is_outside(name)

    def _is_outside_secret(self, name: str) -> bool:
        return self._is_outside(name) and _is_sensitive(name, self._requested[name])


def _is_sensitive(name: str, value: str) -> bool:
    return name in MODEL_CREDENTIALS or Masker({name: value}).text(value) != value
