"""Texts that are the same in every run."""

import random
from functools import cache

END_MARK = "ZZENDZZ"  # the last word of a long answer
SHORT_MARK = "QQFINQQ"  # of a short one, so that a warm-up is never mistaken for the run
LAST_MARK = "ZZLASTZZ"  # of a saved session
KEYS = "αβγδεζηθικλμνξοπρστυφχψω"  # never otherwise on a screen

ENGLISH = "agent tool result history branch replay session token stream model request the a of and to in is for with"
KOREAN = "주문 배송 환불 고객 요청을 확인했습니다 도구가 결과를 돌려주었고 다음 단계는 기록에 남습니다 그리고 오늘"


def words(rng: random.Random, count: int, language: str = ENGLISH) -> str:
    return " ".join(rng.choices(language.split(), k=count))


def _section(rng: random.Random, n: int, language: str) -> str:
    def some(count: int) -> str:
        return words(rng, count, language)

    text = f"## Section {n}\n\n{some(30)} **{some(2)}** and `{some(1)}` {some(30)}.\n\n"
    text += "".join(f"- {some(9)}\n" for _ in range(4))
    text += f"\n```python\n{_functions(n, 4)}```\n\n"
    if n % 4 == 0:
        text += "| name | value |\n|---|---|\n" + "".join(f"| {some(2)} | {row} |\n" for row in range(3)) + "\n"
    return text


def _functions(n: int, count: int) -> str:
    return "".join(f"def f{n}_{i}(x):\n    return x + {i}\n" for i in range(count))


@cache
def answer(kind: str, size: int) -> str:
    """`size` characters of one "code" block, or of "markdown" or "korean" with headings, lists, code and tables."""
    tail = f"\n\n{END_MARK if size > 1000 else SHORT_MARK}\n"
    room = size - len(tail)
    if kind == "code":
        return f"```python\n{_functions(0, size // 20)}"[: room - 4] + "\n```" + tail
    rng, language = random.Random(1), KOREAN if kind == "korean" else ENGLISH
    text, n = "", 1
    while len(text) + len(section := _section(rng, n, language)) <= room:
        text, n = text + section, n + 1
    return text + words(rng, size, language)[: room - len(text)] + tail


def tool_output(n: int, size: int = 2048) -> str:
    return (f"item {n}: " + "the quick brown fox jumps over the lazy dog\n" * (size // 40))[:size]


def chat(count: int) -> list[tuple[str, str]]:
    """Roles and texts: one-line questions, and answers of about 450 bytes of markdown."""
    rng, messages = random.Random(2), []
    for n in range(count):
        if n % 2 == 0:
            messages.append(("user", f"Question {n}: {words(rng, 14)}?"))
            continue
        text = f"Answer {n}: {words(rng, 25)} **{words(rng, 2)}** `{words(rng, 1)}`.\n\n"
        text += "".join(f"- {words(rng, 8)}\n" for _ in range(3))
        text += f"\n```python\n{_functions(n, 1)}```\n" * (n % 8 == 1)
        messages.append(("assistant", f"{text}\n{words(rng, 12)} {LAST_MARK if n == count - 1 else 'done'}"))
    return messages
