"""The README's bar chart of fit times, as SVG."""

from collections.abc import Mapping
from html import escape

_WIDTH = 720
_BAR_LEFT = 246
_MAX_BAR_WIDTH = 400
_ROW_HEIGHT = 34


def render_speed_chart(title: str, seconds_by_label: Mapping[str, float], highlighted: str) -> str:
    """Return a chart with one bar for each label, in order. The `highlighted` label's is blue."""
    height = 48 + _ROW_HEIGHT * len(seconds_by_label)
    elements = [
        f'<rect width="{_WIDTH}" height="{height}" rx="8" fill="#fff"/>',
        f'<text x="16" y="26" font-weight="bold">{escape(title)}</text>',
    ]
    for index, (label, seconds) in enumerate(seconds_by_label.items()):
        top = 42 + _ROW_HEIGHT * index
        width = _MAX_BAR_WIDTH * seconds / max(seconds_by_label.values())
        color = "#2f6db5" if label == highlighted else "#8a94a3"
        duration = f"{seconds:.{0 if seconds >= 100 else 1}f} s"
        elements += [
            f'<text x="{_BAR_LEFT - 10}" y="{top + 17}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{_BAR_LEFT}" y="{top}" width="{width:.1f}" height="24" fill="{color}"/>',
            f'<text x="{_BAR_LEFT + width + 8:.0f}" y="{top + 17}">{duration}</text>',
        ]
    root = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="sans-serif" font-size="14" fill="#1c2533">'
    )
    return "\n  ".join([root, *elements]) + "\n</svg>\n"
