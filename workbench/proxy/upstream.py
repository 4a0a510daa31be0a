"""The one server that requests are forwarded to."""

from collections.abc import Iterable, Iterator
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from workbench.proxy.environment import LOOPBACK_NAMES
from workbench.proxy.responses import READABLE_ENCODINGS, Dropped, Parts, ResponseHead, refusal

CONNECT_SECONDS = 30

# These describe one connection, not the message.
_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"}
    | {"te", "trailer", "transfer-encoding", "upgrade", "host", "expect"}
)

Headers = list[tuple[str, str]]


class Upstream:
    def __init__(self, url: str) -> None:
        self.url = URL(url)
        host = self.url.host or ""
        # aiohttp's `trust_env` would find the HTTP proxy too, but it also adds logins from ~/.netrc.
        self._proxy = None if host in LOOPBACK_NAMES or proxy_bypass(host) else getproxies().get(self.url.scheme)
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
        )

    async def fetch(self, method: str, target: str, headers: Headers, body: bytes | aiohttp.StreamReader) -> Parts:
        """`target` is a path with its query, as the program wrote it."""
        url = URL(str(self.url).rstrip("/") + target, encoded=True)
        try:
            response = await self._client.request(
                method, url, headers=_end_to_end(headers), data=body or None, allow_redirects=False, proxy=self._proxy
            )
        except (aiohttp.ClientError, OSError) as error:
            # A response error's own text quotes the whole URL, and its query may hold a key.
            cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
            answer = refusal(502, "api_error", f"cannot reach {self.url}: {cause or 'it timed out'}", retry=True)
            yield answer.head
            yield answer.body
            return
        async with response:
            yield ResponseHead(response.status, _end_to_end(response.headers.items()), response.reason)
            try:
                async for chunk in response.content.iter_any():
                    yield chunk
            except (aiohttp.ClientError, OSError) as error:
                raise Dropped from error

    async def close(self) -> None:
        await self._client.close()


def _end_to_end(headers: Iterable[tuple[str, str]]) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP]


def for_recording(headers: Headers, *, rewritten: bool) -> Iterator[tuple[str, str]]:
    """A request's headers, asking only for encodings that we can read."""
    for name, value in headers:
        if name.lower() == "accept-encoding":
            readable = (each for each in value.split(",") if each.split(";")[0].strip().lower() in READABLE_ENCODINGS)
            yield name, ",".join(readable).strip() or "identity"
        elif not (rewritten and name.lower() in ("content-length", "content-encoding")):
            yield name, value
