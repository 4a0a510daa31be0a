"""What the SDKs' back ends share: the way to the server, as the agent's variables give it, and reading its answer.

The SDKs look only at `os.environ`, which lacks the agent's .env. So everything is passed to them by argument.
"""

import asyncio
import ssl
import time
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx2

from workbench.agent.environment import Environment
from workbench.providers.backend import FRAME_SECONDS, ModelError, OnDelta
from workbench.providers.wire_format import WireFormat
from workbench.session.wire import MAX_BODY_BYTES
from workbench.util.json_fields import Json

_PACED_AFTER_DELTAS = 50  # a reply with more deltas than this is read one frame at a time
_BUFFERED_READ_SECONDS = 0.0005  # a slower read had to wait for the network


def http_options(environment: Environment, url: str) -> Json:
    """The arguments for an HTTP client that reaches `url`. It follows no redirect, which would take keys elsewhere."""
    parsed = httpx2.URL(url)
    proxy = _proxy_for(environment, parsed)
    needs_no_tls = parsed.scheme == "http" and not proxy
    # A context that trusts nobody saves loading the system's certificates.
    verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if needs_no_tls else _trusted_certificates(environment)
    return {"proxy": proxy, "verify": verify, "trust_env": False, "follow_redirects": False}


def _proxy_for(environment: Environment, url: httpx2.URL) -> str | None:
    def variable(name: str) -> str:
        return environment.get(name) or environment.get(name.upper(), "")

    proxy = variable(f"{url.scheme}_proxy") or variable("all_proxy")
    if not proxy:
        return None
    if any(proxy_bypass_environment(host, {"no": variable("no_proxy")}) for host in (url.host, url.netloc.decode())):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _trusted_certificates(environment: Environment) -> ssl.SSLContext | bool:
    """The certificate authorities that a variable names, or True for the system's."""
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        if path := environment.get(name):
            try:
                if name == "SSL_CERT_DIR":
                    return ssl.create_default_context(capath=path)
                return ssl.create_default_context(cafile=path)
            except OSError as error:
                raise ModelError(f"Cannot read the certificates in {name}={path}: {error}.") from None
    return True


def custom_headers(text: str) -> dict[str, str]:
    """Read the value of a variable such as ANTHROPIC_CUSTOM_HEADERS: a "Name: value" on each line."""
    pairs = (line.split(":", 1) for line in text.splitlines() if ":" in line)
    return {name.strip(): value.strip() for name, value in pairs}


async def read_reply(
    response: httpx2.Response, wire_format: WireFormat, on_delta: OnDelta | None, dropped: type[Exception]
) -> Json:
    """Read a reply to its end, and return it as a message. `dropped` is the SDK's error for a lost connection."""
    accumulator = wire_format.accumulator(response.headers.get("content-type", ""), on_delta)
    read_began = time.monotonic()
    size = 0
    try:
        async for chunk in response.aiter_bytes():
            waited = time.monotonic() - read_began > _BUFFERED_READ_SECONDS
            accumulator.feed(chunk)
            size += len(chunk)
            if size > MAX_BODY_BYTES:
                raise ModelError(f"The stream failed: it went on past {MAX_BODY_BYTES // 2**20} MB.")
            if waited and accumulator.deltas > _PACED_AFTER_DELTAS:
                # Waking for each delta of a long reply costs more than drawing it, so let a frame's worth gather.
                await asyncio.sleep(FRAME_SECONDS)
            read_began = time.monotonic()
    except (dropped, httpx2.RequestError, OSError) as error:
        message = f"The stream failed: the connection dropped ({str(error) or type(error).__name__})."
        raise ModelError(message, transient=not accumulator.deltas, partial=accumulator.partial) from None
    return wire_format.read_response(accumulator.response())
