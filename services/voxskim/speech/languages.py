"""The languages that can be transcribed. This module imports no numerical library."""

from voxskim.errors import UsageError

# Whisper's codes: ISO 639-1, except for `haw`, `jw` and `yue`.
LANGUAGE_CODES = frozenset(
    """
    af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he
    hi hr ht hu hy id is it ja jw ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl
    nn no oc pa pl ps pt ro ru sa sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz
    vi yi yo yue zh
    """.split()  # noqa: SIM905
)


def parse_language_code(text: str) -> str:
    """Return the code in `text`, such as `pt` for `pt-BR`, or raise `UsageError`."""
    code = text.strip().lower().replace("_", "-").partition("-")[0]
    if code not in LANGUAGE_CODES:
        raise UsageError(
            f"The language {text!r} is not one of {', '.join(sorted(LANGUAGE_CODES))}."
        )
    return code
