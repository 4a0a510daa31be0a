"""Keeping secrets out of text: the values of secret variables, and keys known by their shape."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any
from urllib.parse import quote, unquote

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|COOKIE|WEBHOOK(_UR[LI])?)(_|\d*$)"
    r"|(^|_)(PASS|PWD|PAT|AUTH|AUTHORIZATION|API_KEYS)\d*$"
)
# Names that say something about a secret, or use the word in another sense.
_PLAIN_NAME = re.compile(
    r"_(FILE|PATH|DIR|NAME|TYPE|MODE|HEADER|PREFIX|LIMIT|BUDGET|TTL|ENDPOINT|HOST|REGION|ALGORITHM|ENABLED)$"
    r"|(?<!WEBHOOK)_UR[LI]$|(PUBLIC|PUBLISHABLE|SORT|PARTITION|CACHE|GPG)_KEY"
)
_PASSWORD_NAME = re.compile("PASS|PWD")
_PATH = re.compile(r"(~|\.{0,2})/(?![A-Za-z0-9+/=]{39,}$)")  # a key in base64 can begin with a slash too
# Words that stand in for a password, and are far more often just words.
_STAND_INS = "password|passwd|pass|secret|postgres|changeme|example|disabled|required"
_URL_LOGIN = re.compile(r"://(?:[^\s/:@]*+:([^\s/]+)|([^\s/:@]{16,}))@")
_URL_PARAMETER = re.compile(r"[?&;]([\w-]+)=([^\s&;#]+)")

_KEY = "[A-Za-z0-9_-]"
_ALNUM = "[A-Za-z0-9]"
_NOT_DASHES = r"(?:[^-]|-(?!----))"


def word_start(prefix: str, word: str = _KEY) -> str:
    """A pattern for `prefix` where it begins a word, as it also does after a JSON escape or a terminal colour.

    The prefix comes before the checks, which lets the regex engine skip ahead to it.
    """
    after = (r"\\[nrt]", r"\\u[0-9a-f]{4}", r"\[\dm", r"[\[;]\d\dm")
    return f"{prefix}(?:(?<!{word}{prefix})|{'|'.join(f'(?<={each}{prefix})' for each in after)})"


_SHAPES = [
    (pattern, f"[masked: {name}]")
    for name, pattern in {
        "private key": (
            rf"-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----(?={_NOT_DASHES}{{0,200}}?[A-Za-z0-9+/]{{40}})"
            rf"(?:{_NOT_DASHES}{{40,20000}}+-----END [A-Z ]{{11,40}}-----|(?:(?:\s|\\[nr])*+[A-Za-z0-9+/=]{{16,}})++)"
        ),
        "Anthropic key": word_start("sk-ant-") + f"{_KEY}{{20,}}",
        "OpenAI key": word_start("sk-") + f"(?:(?:proj|svcacct|admin|or-v1)-{_KEY}{{20,}}|{_ALNUM}{{32,}})",
        "Stripe key": word_start("sk_") + f"(?:live|test)_{_ALNUM}{{20,}}",
        "Stripe restricted key": word_start("rk_") + f"(?:live|test)_{_ALNUM}{{20,}}",
        "webhook secret": word_start("whsec_") + "[A-Za-z0-9+/=]{24,}",
        "xAI key": word_start("xai-") + f"{_ALNUM}{{40,}}",
        "LangSmith key": word_start("lsv2_") + f"(?:pt|sk)_{_KEY}{{30,}}",
        "AWS key": word_start("A[KS]IA") + f"[A-Z0-9]{{16}}(?!{_ALNUM})",
        "GitHub token": word_start("gh[pousr]_") + f"{_ALNUM}{{30,}}",
        "GitHub access token": word_start("github_pat_") + f"{_KEY}{{30,}}",
        "GitLab token": word_start("glpat-") + f"{_KEY}{{20,}}",
        "Slack token": word_start("xox[a-z]-") + rf"\d{_KEY}{{15,}}",
        "Slack webhook": r"hooks\.slack\.com/(?:services|workflows|triggers)/[A-Za-z0-9/]{20,}",
        "Google key": word_start("AIza") + f"{_KEY}{{35}}(?!{_KEY})",
        "Google token": word_start(r"ya29\.") + f"{_KEY}{{20}}[A-Za-z0-9_.-]*{_KEY}",
        "Groq key": word_start("gsk_") + f"{_ALNUM}{{40,}}",
        "Hugging Face token": word_start("hf_") + f"{_ALNUM}{{30,}}",
        "npm token": word_start("npm_") + f"{_ALNUM}{{36,}}",
        "Tavily key": word_start("tvly-") + f"{_KEY}{{20,}}",
        "JWT": word_start("eyJ") + rf"{_KEY}{{10,}}+\.eyJ{_KEY}++\.{_KEY}*+",
    }.items()
] + [
    (
        rf"""(://[\w.%+-]*+:)(?!(?i:{_STAND_INS})@)[^\s/@"'\\<>{{}}\[\]$*,]++(?=@[\w\[])""",
        r"\1[masked: password]",
    )
]


@cache  # not on import, where it would delay the launch
def _compiled_shapes() -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern), label) for pattern, label in _SHAPES]


class Masker:
    def __init__(self, *environments: Mapping[str, str]) -> None:
        labels = {
            spelling: f"[masked: {name}]"
            for environment in environments
            for name, value in environment.items()
            for secret in _secrets_in(name, value.strip())
            for spelling in _spellings(secret)
        }
        self._longest_first = sorted(labels.items(), key=lambda pair: -len(pair[0]))

    def text(self, text: str) -> str:
        for secret, label in self._longest_first:
            text = text.replace(secret, label)
        for shape, label in _compiled_shapes():
            if shape.search(text):  # much cheaper than a `sub` that finds nothing
                text = shape.sub(label, text)
        return text

    def value(self, value: Any) -> Any:
        """A copy of a JSON value with every string masked. The data of an image or a document is not text."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            binary = "data" if value.get("type") == "base64" and "media_type" in value else object()
            return {self.value(key): item if key == binary else self.value(item) for key, item in value.items()}
        return value


def _secrets_in(name: str, value: str) -> Iterator[str]:
    """A variable's value if it is a secret, and the credentials of any URL in it."""
    if is_secret(name, value):
        yield value
    if "://" in value:
        logins = [("PASSWORD", password or token) for password, token in _URL_LOGIN.findall(value)]
        for part_name, part in logins + _URL_PARAMETER.findall(value):
            if is_secret(part_name, part):
                yield from (part, unquote(part))


def is_secret(name: str, value: str) -> bool:
    name = name.upper().replace("-", "_")
    if not _SECRET_NAME.search(name) or _PLAIN_NAME.search(name) or _PATH.match(value):
        return False
    shortest = 6 if _PASSWORD_NAME.search(name) else 12 if value.isdigit() else 8
    return len(value) >= shortest and not re.fullmatch(_STAND_INS, value, re.IGNORECASE)


def _spellings(secret: str) -> set[str]:
    """As it is, in a URL, in a Python repr, in JSON, and in JSON inside JSON."""
    in_json = {json.dumps(secret, ensure_ascii=ascii_only)[1:-1] for ascii_only in (False, True)}
    in_json |= {text.replace("/", "\\/") for text in in_json} | {json.dumps(text)[1:-1] for text in in_json}
    return {secret, quote(secret, safe="", errors="surrogateescape"), repr(secret)[1:-1], *in_json}
