# SPDX-License-Identifier: BSD-2-Clause
"""Measures Verbatim and its peers in turn, and prints the median ratios beside their targets."""
import argparse
import importlib
import re
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Optional

import chart
from rig import Comparison, Failure, Figure, Rig, number_after

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Sample:
    """A host may move a virtual machine's cores at any time, and that changes every figure."""
    value: float
    distances: tuple[float, float]  # between the cores, before and after


Samples = dict[tuple[str, str], list[Sample]]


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


def core_distance(rig: Rig) -> float:
    return number_after("store_latency", rig.run(f"{rig.program('limits')} store"))


def take_sample(figure: Figure, rig: Rig) -> Sample:
    before = core_distance(rig)
    return Sample(figure.measure(rig), (before, core_distance(rig)))


def middle_of(figure: Figure, samples: Samples) -> float:
    return median(sample.value for sample in samples[key(figure)])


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
                samples[name].append(take_sample(figures[name], rig))
            except (Failure, OSError) as failure:
                print(f"{figures[name].name}: {failure}", file=sys.stderr)
                del samples[name]
    return samples


def shown(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def describe(figure: Figure, samples: Samples) -> str:
    if not samples.get(key(figure)):
        return f"{figure.name}: ?"
    return f"{figure.name}: {shown(middle_of(figure, samples))} {figure.unit}"


def verdict(value: float, at_least: Optional[float], at_most: Optional[float]) -> str:
    bounds = [f"{sign} {bound:g}" for sign, bound in ((">=", at_least), ("<=", at_most))
              if bound is not None]
    met = (at_least or 0) <= value and (at_most is None or value <= at_most)
    return " ".join([*bounds, "met" if met else "MISSED"]) if bounds else ""


def ratio_by_distance(row: Comparison, samples: Samples, near: bool) -> str:
    """From the samples around which the cores were near each other, or else far apart."""
    distances = [d for taken in samples.values() for sample in taken for d in sample.distances]
    border = 2 * sorted(distances)[len(distances) // 10]
    sides = [[sample.value for sample in samples[key(figure)]
              if all((distance < border) == near for distance in sample.distances)]
             for figure in row.figures()]
    return shown(median(sides[0]) / median(sides[1])) if row.peer and all(sides) else ""


def judge(row: Comparison, samples: Samples) -> list[str]:
    """The row's cells. A ratio is taken within each round, so that drift cancels."""
    values = [sample.value for sample in samples.get(key(row.ours), [])]
    if row.peer:
        values = [ours / peer.value for ours, peer in zip(values, samples.get(key(row.peer), []))]
    cells = [row.name, describe(row.ours, samples), describe(row.peer, samples) if row.peer else ""]
    if not values:
        return cells + ["", "", "", "", "FAILED", ""]
    middle = median(values)
    goal = (None, row.goal) if row.at_least is None else (row.goal, None)
    return cells + [shown(middle), f"{shown(min(values))}..{shown(max(values))}",
                    ratio_by_distance(row, samples, True), ratio_by_distance(row, samples, False),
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
    titles = ["Row", "Ours", "Against", "Median", "Range", "Near", "Far", "Target", "Goal"]
    print_table([titles, *lines])
    all_points = all(samples.get(key(figure)) for figure in points)
    if options.chart and all_points:
        options.chart.write_text(chart.draw(lambda figure: middle_of(figure, samples)), "utf-8")
    # A missed target may be a busy machine. Only a figure that did not run is an error.
    return 1 if any("FAILED" in line for line in lines) or not all_points else 0


if __name__ == "__main__":
    sys.exit(main())
