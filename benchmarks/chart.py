"""The performance page's chart: each kind of call as a ratio to the faster peer."""

from collections.abc import Iterable
from html import escape
from math import ceil, floor, log2

from benchmarks.figures import Figure

PEERS = ("Podium", "Nakama")
_GOAL = 2
_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 820, 290, 690, 64, 28
_AHEAD, _BEHIND = "#2166ac", "#d6604d"


def leads(figures: Iterable[Figure]) -> dict[str, tuple[float, str]]:
    """For each kind of call, how many times as fast as the faster peer it is, and that peer."""
    found: dict[str, tuple[float, str]] = {}
    for figure in figures:
        if figure.baseline in PEERS:
            lead = (1 / figure.ratio if figure.unit == "ms" else figure.ratio, figure.baseline)
            found[figure.work] = min(found.get(figure.work, lead), lead)
    return found


def chart(figures: Iterable[Figure]) -> str:
    """Bars grow from 1 on a scale of doublings, so half as fast is as long as twice as fast."""
    rows = leads(figures)
    powers = [log2(ratio) for ratio, _ in rows.values()]
    low, high = floor(min([-1, *powers])), ceil(max([2, *powers]))
    bottom = _TOP + _ROW * len(rows)

    def x(ratio: float) -> int:
        return round(_LEFT + (log2(ratio) - low) / (high - low) * (_RIGHT - _LEFT))

    def text(at: int, y: int, words: str, anchor: str = "middle") -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    def rule(ratio: float, style: str) -> str:
        return f'<path d="M{x(ratio)} {_TOP - 4}V{bottom}" {style}/>'

    title = "Rankband's speed as a ratio to the faster peer"
    parts = [f"<title>{title}</title>", '<rect width="100%" height="100%" fill="#fff"/>', text(_WIDTH // 2, 24, title)]
    for tick in (2.0**power for power in range(low, high + 1)):
        parts += [rule(tick, 'stroke="#ddd"'), text(x(tick), bottom + 18, f"{tick:g}×")]
    for row, (work, (ratio, peer)) in enumerate(rows.items()):
        y, (left, right) = _TOP + _ROW * row, sorted((x(1), x(ratio)))
        colour = _AHEAD if ratio >= 1 else _BEHIND
        parts += [
            text(_LEFT - 14, y + 18, work, "end"),
            f'<rect x="{left}" y="{y + 5}" width="{right - left}" height="18" fill="{colour}"/>',
            text(_RIGHT + 14, y + 18, f"{ratio:.2f}× {peer}", "start"),
        ]
    parts += [rule(1, 'stroke="#222"'), text(x(1), _TOP - 10, "level")]
    parts += [rule(_GOAL, 'stroke="#222" stroke-dasharray="4 3"'), text(x(_GOAL), _TOP - 10, "goal")]
    size = f'width="{_WIDTH}" height="{bottom + 30}" viewBox="0 0 {_WIDTH} {bottom + 30}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#222">'
    return "\n".join([opening, *parts, "</svg>\n"])
