"""The README's chart: one bar for each contender's median."""

from xml.sax.saxutils import escape

from bench.figures import Series

WIDTH, LABELS, ROW, TOP = 680, 150, 28, 40
LONGEST_BAR = 440


def draw(series: list[Series]) -> str:
    ranked = sorted(series, key=lambda one: one.median)
    height = TOP + ROW * len(ranked) + 10
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        ' font-family="sans-serif" font-size="14" fill="#222">',
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        '<text x="10" y="24" font-weight="bold">Running true in a container: median time</text>',
    ]
    for number, one in enumerate(ranked):
        top = TOP + ROW * number
        length = LONGEST_BAR * one.median / ranked[-1].median
        colour = "#1a7f37" if one.name == "sandboxd" else "#9aa4ae"
        lines += [
            f'<text x="{LABELS - 10}" y="{top + 15}" text-anchor="end">{escape(one.name)}</text>',
            f'<rect x="{LABELS}" y="{top}" width="{length:.1f}" height="20" fill="{colour}"/>',
            f'<text x="{LABELS + length + 8:.1f}" y="{top + 15}">{one.median:.1f} ms</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])
