"""Times as clocks show them, to and from decimal seconds. The digits of a fraction are only ever copied."""

import re

_FRACTION = r"(?:[.,](?P<fraction>\d++))?"
_CLOCKS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        # Python and pandas write the days in front.
        rf"(?:(?P<d>\d{{1,18}}) ?d(?:ays?)?,? )?(?P<h>\d{{1,18}}):(?P<m>[0-5]\d):(?P<s>[0-5]\d){_FRACTION}",
        rf"(?P<m>\d{{1,18}}):(?P<s>[0-5]\d){_FRACTION}",
        rf"""(?P<h>\d{{1,18}}) ?h ?(?P<m>[0-5]\d)(?::|[m'] ?)(?P<s>[0-5]\d){_FRACTION}(?:"|'')?""",
        r"""(?P<m>\d{1,18})' ?(?P<s>[0-5]\d)(?:(?:[.,"]|'')(?P<fraction>\d++))?(?:"|'')?""",
        # With dots alone, only three last digits show where the seconds are: 1.23.45 could be hours or minutes.
        r"(?:(?P<h>\d{1,3})\.(?=[0-5]\d\.))?(?P<m>\d{1,3})\.(?P<s>[0-5]\d)\.(?P<fraction>\d{3})",
    )
]
_UNITS = re.compile(
    rf"""(?:P(?=T|\d+D))? (?:(?P<d>\d{{1,18}})\ ?d(?:ays?)?,?\ ?)? T?
    (?:(?P<h>\d{{1,18}})\ ?h(?:(?:ou)?rs?)?,?\ ?)?
    (?:(?P<m>\d{{1,18}})\ ?m(?:in(?:ute)?s?)?,?\ ?)?
    (?:(?P<s>\d{{1,18}}){_FRACTION}\ ?s(?:ec(?:ond)?s?)?\ ?)?
    (?:(?P<ms>\d{{1,18}})\ ?ms)?""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_TYPOGRAPHY = str.maketrans("′’″”−：", "''\"\"-:")
_SECONDS_IN = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


def to_seconds(text: str) -> str | None:
    """Gives "67.075" for "1:07.075" or "1m 7s 75ms", and None for text that is no such time."""
    text = " ".join(text.translate(_TYPOGRAPHY).split())
    sign, unsigned = ("-", text[1:]) if text.startswith("-") else ("", text)
    for pattern in (*_CLOCKS, _UNITS):
        if match := pattern.fullmatch(unsigned):
            break
    else:
        return None
    parts = {name: digits for name, digits in match.groupdict().items() if digits}
    if not parts or {"ms", "fraction"} <= parts.keys():
        return None
    seconds, milliseconds = divmod(int(parts.get("ms", 0)), 1000)
    seconds += sum(int(parts[unit]) * size for unit, size in _SECONDS_IN.items() if unit in parts)
    return f"{sign}{seconds}.{parts.get('fraction') or f'{milliseconds:03}'}"


def to_clock(seconds: str) -> str:
    """Gives "1:07.075" for "67.075", and "2:03:10" for "7390"."""
    whole, point, fraction = seconds.removeprefix("-").partition(".")
    minutes, second = divmod(int(whole), 60)
    hours, minute = divmod(minutes, 60)
    start = f"{hours}:{minute:02}" if hours else minute
    return f"{'-' * seconds.startswith('-')}{start}:{second:02}{point}{fraction}"
