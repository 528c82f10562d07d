# SPDX-License-Identifier: BSD-2-Clause
"""Latency and bandwidth over message size, beside the peers: what to measure, and its SVG."""
import math
from dataclasses import dataclass, replace
from typing import Callable, Iterator

from figures import perftest, size_name, tcp, ucx
from rig import Figure

SIZES = [8, 64, 512, 4 << 10, 64 << 10, 1 << 20]
LINES = [("Verbatim, ib_send_*", "#0b5cad", "none"), ("UCX shared memory, tag_*", "#c8551b", "7 3"),
         ("TCP on loopback, qperf", "#666666", "2 3")]
WIDTH, HEIGHT, LEFT, TOP, PLOT_WIDTH, PLOT_HEIGHT = 470, 360, 70, 40, 370, 240

Value = Callable[[Figure], float]


@dataclass(frozen=True)
class Panel:
    title: str
    lines: list[list[Figure]]  # in the order of LINES, and each in that of SIZES


def panel(title: str, kind: str, unit: str) -> Panel:
    return Panel(title, [
        [replace(perftest(f"ib_send_{kind}", size, unit), rounds=3) for size in SIZES],
        [replace(ucx(f"tag_{kind}", size, unit), rounds=3) for size in SIZES],
        [replace(tcp(size, unit), rounds=1) for size in SIZES]])


PANELS = [panel("Latency, one way, in \u00b5s (lower is better)", "lat", "us"),
          panel("Bandwidth in MiB/s (higher is better)", "bw", "MiB/s")]
# Size by size, so that the points to compare are measured together.
FIGURES = [figure for each in PANELS for column in zip(*each.lines) for figure in column]


def text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{more}>{words}</text>'


def path(points: list[tuple[float, float]], color: str = "#dddddd", dashes: str = "none",
         width: int = 1) -> str:
    listed = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (f'<polyline points="{listed}" fill="none" stroke="{color}" stroke-width="{width}" '
            f'stroke-dasharray="{dashes}"/>')


def draw_panel(shown: Panel, left: int, value: Value) -> Iterator[str]:
    """Both axes are logarithmic."""
    lines = [[math.log10(value(figure)) for figure in line] for line in shown.lines]
    exponents = [exponent for line in lines for exponent in line]
    low = math.floor(min(exponents))
    high = math.floor(max(exponents)) + 1
    bottom = TOP + PLOT_HEIGHT
    xs = [left + PLOT_WIDTH * math.log(size / SIZES[0], SIZES[-1] / SIZES[0]) for size in SIZES]

    def y_of(exponent: float) -> float:
        return bottom - PLOT_HEIGHT * (exponent - low) / (high - low)

    yield text(left + PLOT_WIDTH / 2, TOP - 16, shown.title, more=' font-weight="bold"')
    for exponent in range(low, high + 1):
        yield path([(xs[0], y_of(exponent)), (xs[-1], y_of(exponent))])
        yield text(left - 8, y_of(exponent) + 4, f"{10 ** exponent:,}", "end")
    for x, size in zip(xs, SIZES):
        yield path([(x, TOP), (x, bottom)])
        yield text(x, bottom + 20, size_name(size))
    for line, (_, color, dashes) in zip(lines, LINES):
        points = list(zip(xs, map(y_of, line)))
        yield path(points, color, dashes, 2)
        yield from (f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{color}"/>' for x, y in points)


def draw(value: Value) -> str:
    width = WIDTH * len(PANELS)
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{HEIGHT}" '
             f'viewBox="0 0 {width} {HEIGHT}" font-family="sans-serif" font-size="13">',
             "<title>Latency and bandwidth over message size</title>",
             '<rect width="100%" height="100%" fill="white"/>']
    for index, each in enumerate(PANELS):
        parts += draw_panel(each, index * WIDTH + LEFT, value)
    for index, (name, color, dashes) in enumerate(LINES):
        x, y = 110 + index * 250, HEIGHT - 24
        parts += [path([(x, y), (x + 32, y)], color, dashes, 2), text(x + 40, y + 4, name, "start")]
    return "\n".join([*parts, "</svg>\n"])
