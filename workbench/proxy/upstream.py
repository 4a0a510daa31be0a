"""A server that requests are forwarded to."""

from collections.abc import Iterable
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from workbench.proxy.environment import LOOPBACK_NAMES
from workbench.proxy.responses import (
    READABLE_ENCODINGS,
    ConnectionDropped,
    ResponseHead,
    ResponseStream,
    error_response,
)

CONNECT_SECONDS = 30

# These describe one connection, not the message.
_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"}
    | {"te", "trailer", "transfer-encoding", "upgrade", "host", "expect"}
)

HeaderList = list[tuple[str, str]]


class Upstream:
    """An HTTP client that adds nothing to a request: no header, cookie or login. It follows no redirect."""

    def __init__(self, url: str, http_proxy: str = "") -> None:
        self.url = URL(url)
        host = self.url.host or ""
        # aiohttp's `trust_env` would find the HTTP proxy too, but it also adds logins from ~/.netrc.
        is_direct = host in LOOPBACK_NAMES or proxy_bypass(host)
        self._proxy = None if is_direct else http_proxy or getproxies().get(self.url.scheme)
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
        )

    async def fetch(
        self, method: str, target: str, headers: HeaderList, body: bytes | aiohttp.StreamReader
    ) -> ResponseStream:
        """Send a request and yield its response, which is a 502 where the server cannot be reached.

        `target` is a path with its query, as the program wrote it.
        """
        url = URL(str(self.url).rstrip("/") + target, encoded=True)
        try:
            response = await self._client.request(
                method,
                url,
                headers=_without_hop_by_hop(headers),
                data=body or None,
                allow_redirects=False,
                proxy=self._proxy,
            )
        except (aiohttp.ClientError, OSError) as error:
            # This error is recorded, so it must not quote a URL's path or query, where there may be a secret.
            cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
            message = f"cannot reach {self.url.origin()}: {cause or 'it timed out'}"
            failure = error_response(502, "api_error", message, retry=True)
            yield failure.head
            yield failure.body
            return
        async with response:
            yield ResponseHead(response.status, _without_hop_by_hop(response.headers.items()), response.reason)
            try:
                async for chunk in response.content.iter_any():
                    yield chunk
            except (aiohttp.ClientError, OSError) as error:
                raise ConnectionDropped from error

    async def close(self) -> None:
        await self._client.close()


def _without_hop_by_hop(headers: Iterable[tuple[str, str]]) -> HeaderList:
    return [(name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP]


def headers_for_recording(headers: Iterable[tuple[str, str]], *, rewritten: bool) -> HeaderList:
    """A request's headers, changed to accept only encodings that the proxy can read.

    For a `rewritten` body, those that describe the program's own body are left out.
    """
    kept = []
    for name, value in headers:
        if name.lower() == "accept-encoding":
            kept.append((name, _only_readable(value)))
        elif not rewritten or name.lower() not in ("content-length", "content-encoding"):
            kept.append((name, value))
    return kept


def _only_readable(accept_encoding: str) -> str:
    offers = accept_encoding.split(",")
    readable = [offer for offer in offers if offer.split(";")[0].strip().lower() in READABLE_ENCODINGS]
    return ",".join(readable).strip() or "identity"
