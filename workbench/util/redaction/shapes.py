"""Keys and tokens that are known by their shape, such as `sk-ant-...`, and passwords in URLs."""

import re
from collections.abc import Callable, Iterable
from functools import cache

from workbench.util.redaction.labels import label_for
from workbench.util.redaction.variables import DUMMY_PASSWORDS

MODEL_KEY_SHAPES = ("Anthropic key", "OpenAI key")

_KEY = "[A-Za-z0-9_-]"
_ALNUM = "[A-Za-z0-9]"
_NOT_DASHES = r"(?:[^-]|-(?!----))"


def word_start(prefix: str, word: str = _KEY) -> str:
    """Return a pattern for `prefix` at the start of a word, which includes after a JSON escape or a terminal colour.

    The prefix comes before the look-behinds, which lets the regex engine skip ahead to it.
    """
    escapes = (r"\\[nrt]", r"\\u[0-9a-f]{4}", r"\[\dm", r"[\[;]\d\dm")
    after_escape = "|".join(f"(?<={escape}{prefix})" for escape in escapes)
    return f"{prefix}(?:(?<!{word}{prefix})|{after_escape})"


_SHAPES = {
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
}
# The group is "://user:", which stays.
_URL_PASSWORD = rf"""(://[\w.%+-]*+:)(?!(?i:{DUMMY_PASSWORDS})@)[^\s/@"'\\<>{{}}\[\]$*,]++(?=@[\w\[])"""

_compiled = cache(re.compile)  # on first use, since compiling on import would delay the launch


def mask_shapes(text: str, names: Iterable[str]) -> str:
    """Mask the keys that have one of the named shapes."""
    for name in names:
        shape = _compiled(_SHAPES[name])
        if shape.search(text):  # much cheaper than a `sub` that finds nothing
            text = shape.sub(label_for(name), text)
    return text


def replace_shapes(text: str, replace: Callable[[str], str]) -> str:
    """Replace each key of a known shape, and the password of any URL, by what `replace` gives for it."""
    for shape in _SHAPES.values():
        text = _compiled(shape).sub(lambda key: replace(key[0]), text)
    return re.sub(_URL_PASSWORD, lambda login: login[1] + replace(login[0].removeprefix(login[1])), text)


def mask_all_shapes(text: str) -> str:
    """Mask the keys of every known shape, and the password of any URL."""
    text = mask_shapes(text, _SHAPES)
    if "://" in text:
        text = _compiled(_URL_PASSWORD).sub(r"\1" + label_for("password"), text)
    return text
