"""The main figures as an SVG bar chart."""

from collections.abc import Callable, Iterator

from contenders import CONTENDERS, FERRULE, PEERS
from goals import Results

PANELS = {
    "http": "HTTP, one core: calls a second (more is better)",
    "stdio": "stdio, 256 in flight: calls a second (more is better)",
    "latency": "stdio, one call at a time: µs (less is better)",
    "start": "Start to first tools/list: ms (less is better)",
}
SERVERS = [*FERRULE, *PEERS]
MARGIN, LINE, LABEL_WIDTH, BAR_WIDTH, PANEL_WIDTH = 16, 22, 125, 220, 420
PANEL_HEIGHT = LINE * (len(SERVERS) + 2)
OURS, THEIRS = "#c2571a", "#9aa4b1"


def chart(results: Results, number: Callable[[float], str]) -> str:
    width, height = 2 * PANEL_WIDTH + MARGIN, 2 * PANEL_HEIGHT + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"',
        '  font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328" role="img">',
        "<title>Ferrule beside other MCP servers</title>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
    ]
    for place, (figure, title) in enumerate(PANELS.items()):
        left, top = MARGIN + place % 2 * PANEL_WIDTH, 2 * MARGIN + place // 2 * PANEL_HEIGHT
        lines += [f'<g transform="translate({left} {top})">', f'<text font-weight="bold">{title}</text>']
        lines += [*_bars({server: results[figure][server] for server in SERVERS}, number), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _bars(values: dict[str, float], number: Callable[[float], str]) -> Iterator[str]:
    for place, (server, value) in enumerate(values.items(), 1):
        y, length = place * LINE, max(1, round(value / max(values.values()) * BAR_WIDTH))
        colour = OURS if server in FERRULE else THEIRS
        yield (
            f'<text x="{LABEL_WIDTH - 8}" y="{y}" text-anchor="end">{CONTENDERS[server].label}</text>'
            f'<rect x="{LABEL_WIDTH}" y="{y - 12}" width="{length}" height="15" fill="{colour}"/>'
            f'<text x="{LABEL_WIDTH + length + 6}" y="{y}">{number(value)}</text>'
        )
