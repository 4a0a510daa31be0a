"""Which environment variables hold a secret, and the ways in which a secret may be spelled."""

import json
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

# Words that are used as a dummy password, and are far more often just words.
DUMMY_PASSWORDS = "password|passwd|pass|secret|postgres|changeme|example|disabled|required"

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|COOKIE|WEBHOOK(_UR[LI])?)(_|\d*$)"
    r"|(^|_)(PASS|PWD|PAT|AUTH|AUTHORIZATION|API_KEYS)\d*$"
)
# Names that say something about a secret (KEY_FILE), or use the word in another sense (SORT_KEY).
_HARMLESS_NAME = re.compile(
    r"_(FILE|PATH|DIR|NAME|TYPE|MODE|HEADER|PREFIX|LIMIT|BUDGET|TTL|ENDPOINT|HOST|REGION|ALGORITHM|ENABLED)$"
    r"|(?<!WEBHOOK)_UR[LI]$|(PUBLIC|PUBLISHABLE|SORT|PARTITION|CACHE|GPG)_KEY"
)
_PASSWORD_NAME = re.compile("PASS|PWD")
_PATH = re.compile(r"(~|\.{0,2})/(?![A-Za-z0-9+/=]{39,}$)")  # a key in base64 can begin with a slash too
_URL_LOGIN = re.compile(r"://(?:[^\s/:@]*+:([^\s/]+)|([^\s/:@]{16,}))@")  # user:PASSWORD@ or TOKEN@
_URL_PARAMETER = re.compile(r"[?&;]([\w-]+)=([^\s&;#]+)")


def secrets_in(name: str, value: str) -> Iterator[str]:
    """Yield a variable's value if it is a secret, and the credentials of any URL in it."""
    if is_secret(name, value):
        yield value
    if "://" in value:
        logins = [("PASSWORD", password or token) for password, token in _URL_LOGIN.findall(value)]
        for part_name, part in logins + _URL_PARAMETER.findall(value):
            if is_secret(part_name, part):
                yield part
                yield unquote(part)


def is_secret(name: str, value: str) -> bool:
    """Whether a variable has a secret's name, and a value that is no path, no dummy and not too short."""
    name = name.upper().replace("-", "_")
    if not _SECRET_NAME.search(name) or _HARMLESS_NAME.search(name) or _PATH.match(value):
        return False
    if _PASSWORD_NAME.search(name):
        shortest = 6
    elif value.isdigit():
        shortest = 12
    else:
        shortest = 8
    return len(value) >= shortest and not re.fullmatch(DUMMY_PASSWORDS, value, re.IGNORECASE)


def spellings(secret: str) -> set[str]:
    """Return the secret as it is, and as it looks in a URL, a Python repr, JSON, and JSON inside JSON."""
    in_json = {json.dumps(secret, ensure_ascii=ascii_only)[1:-1] for ascii_only in (False, True)}
    with_escaped_slashes = {text.replace("/", "\\/") for text in in_json}
    in_nested_json = {json.dumps(text)[1:-1] for text in in_json}
    in_url = quote(secret, safe="", errors="surrogateescape")
    return {secret, in_url, repr(secret)[1:-1], *in_json, *with_escaped_slashes, *in_nested_json}
