# SPDX-License-Identifier: BSD-2-Clause
"""Measures Verbatim and its peers in turn, and prints the median ratios beside their targets."""
import argparse
import importlib
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Optional

import chart
from rig import Comparison, Failure, Figure, Rig

HERE = Path(__file__).resolve().parent

Samples = dict[tuple[str, str], list[float]]


def all_comparisons() -> list[Comparison]:
    modules = [importlib.import_module(file.stem) for file in sorted(HERE.glob("*.py"))]
    return [row for module in modules for row in getattr(module, "COMPARISONS", [])]


def key(figure: Figure) -> tuple[str, str]:
    return figure.name, figure.unit


def in_order(rows: list[Comparison]) -> list[Figure]:
    """Rows that share a figure go together, so that the two sides of each are close in time."""
    waiting, figures = list(rows), list[Figure]()
    while waiting:
        recent = (row for figure in reversed(figures) for row in waiting
                  if key(figure) in map(key, row.figures()))
        row = next(recent, waiting[0])
        waiting.remove(row)
        figures += row.figures()
    return figures


def measure(wanted: list[Figure], rig: Rig, rounds: int) -> Samples:
    """A figure that fails once is left out, and the others go on."""
    figures: dict[tuple[str, str], Figure] = {}
    for figure in wanted:
        figures.setdefault(key(figure), figure)
    samples: Samples = {name: [] for name in figures}
    start = time.monotonic()
    for number in range(1, rounds + 1):
        print(f"round {number} of {rounds}, at {time.monotonic() - start:.0f} s", file=sys.stderr)
        rig.outputs.clear()
        for name in [name for name in samples if number <= (figures[name].rounds or rounds)]:
            try:
                samples[name].append(figures[name].measure(rig))
            except (Failure, OSError) as failure:
                print(f"{figures[name].name}: {failure}", file=sys.stderr)
                del samples[name]
    return samples


def shown(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def describe(figure: Figure, samples: Samples) -> str:
    values = samples.get(key(figure))
    return f"{figure.name}: {shown(median(values)) + ' ' + figure.unit if values else '?'}"


def verdict(value: float, at_least: Optional[float], at_most: Optional[float]) -> str:
    bounds = [f"{sign} {bound:g}" for sign, bound in ((">=", at_least), ("<=", at_most))
              if bound is not None]
    met = (at_least or 0) <= value and (at_most is None or value <= at_most)
    return " ".join([*bounds, "met" if met else "MISSED"]) if bounds else ""


def judge(row: Comparison, samples: Samples) -> list[str]:
    """The row's cells. A ratio is taken within each round, so that drift cancels."""
    values = samples.get(key(row.ours), [])
    if row.peer:
        values = [ours / peer for ours, peer in zip(values, samples.get(key(row.peer), []))]
    cells = [row.name, describe(row.ours, samples), describe(row.peer, samples) if row.peer else ""]
    if not values:
        return cells + ["", "", "FAILED", ""]
    middle = median(values)
    goal = (None, row.goal) if row.at_least is None else (row.goal, None)
    return cells + [shown(middle), f"{shown(min(values))}..{shown(max(values))}",
                    verdict(middle, row.at_least, row.at_most), verdict(middle, *goal)]


def print_table(lines: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="run only the rows whose names match a pattern")
    parser.add_argument("--build", type=Path, default=HERE.parent / "build")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="also measure over sizes, and draw this SVG")
    options = parser.parse_args()

    known = all_comparisons()
    rows = [row for row in known if re.search("|".join(options.rows), row.name)]
    if not rows:
        parser.error(f"no such row; there are: {' '.join(row.name for row in known)}")
    with tempfile.TemporaryDirectory(prefix="verbatim-bench.") as scratch:
        rig = Rig(options.build.resolve(), Path(scratch))
        if len(rig.cores) < 2:
            parser.error("two cores are needed")
        points = chart.FIGURES if options.chart else []
        samples = measure(in_order(rows) + points, rig, options.rounds)

    lines = [judge(row, samples) for row in rows]
    print_table([["Row", "Ours", "Against", "Median", "Range", "Target", "Goal"], *lines])
    all_points = all(samples.get(key(figure)) for figure in points)
    if options.chart and all_points:
        options.chart.write_text(chart.draw(lambda figure: median(samples[key(figure)])), "utf-8")
    # A missed target may be a busy machine. Only a figure that did not run is an error.
    return 1 if any("FAILED" in line for line in lines) or not all_points else 0


if __name__ == "__main__":
    sys.exit(main())
