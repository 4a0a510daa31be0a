"""Other keyboard layouts: the US key that is in the same place as a character, so that it runs the same action."""

# The characters of a layout, and the US keys that type them.
_LAYOUTS = {
    "Korean": (
        "ㅂㅈㄷㄱㅅㅛㅕㅑㅐㅔㅁㄴㅇㄹㅎㅗㅓㅏㅣㅋㅌㅊㅍㅠㅜㅡㅃㅉㄸㄲㅆㅒㅖ",
        "qwertyuiopasdfghjklzxcvbnmQWERTOP",
    ),
    "Russian": ("йцукенгшщзхъфывапролдячсмитьії", "qwertyuiop[]asdfghjklzxcvbnms]"),  # the last two are Ukrainian
    "Russian capitals": ("ЙЦУКЕНГШЩЗФЫВАПРОЛДЯЧСМИТЬІ", "QWERTYUIOPASDFGHJKLZXCVBNMS"),
    "Greek": ("ςερτυθιοπασδφγηξκλζχψωβνμ", "wertyuiopasdfghjklzxcvbnm"),
    "Greek capitals": ("ΕΡΤΥΘΙΟΠΑΣΔΦΓΗΞΚΛΖΧΨΩΒΝΜ", "ERTYUIOPASDFGHJKLZXCVBNM"),
    "Hebrew": ("קראטוןםפשדגכעיחלךזסבהנמצ", "ertyuiopasdfghjklzxcvbnm"),
    "Arabic": ("ضصثقفغعهخحشسيبلاتنمئءؤرىة", "qwertyuiopasdfghjklzxcvnm"),
    "Thai": ("ๆไำพะัีรนยฟหกดเ้่าสผปแอิืท", "qwertyuiopasdfghjklzxcvbnm"),
}
_US_KEYS = {own: us for characters, keys in _LAYOUTS.values() for own, us in zip(characters, keys, strict=True)}
# Chinese and Japanese input methods type the full-width forms of ASCII.
_US_KEYS |= {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}


def us_key(character: str) -> str | None:
    """The character that the same key types on a US keyboard. None if the layout is not known."""
    return _US_KEYS.get(character)
