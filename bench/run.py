# SPDX-License-Identifier: BSD-2-Clause
"""Measures Verbatim and its peers in turn, and prints the median ratios beside their targets."""
import argparse
import importlib
import re
import sys
import tempfile
from pathlib import Path
from statistics import median

from rig import Comparison, Failure, Figure, Rig

HERE = Path(__file__).resolve().parent

Samples = dict[tuple[str, str], list[float]]


def all_comparisons() -> list[Comparison]:
    modules = [importlib.import_module(file.stem) for file in sorted(HERE.glob("*.py"))]
    return [row for module in modules for row in getattr(module, "COMPARISONS", [])]


def key(figure: Figure) -> tuple[str, str]:
    return figure.name, figure.unit


def measure(rows: list[Comparison], rig: Rig, rounds: int) -> Samples:
    """A figure that fails once is left out, and the others go on."""
    figures = {key(each): each for row in rows for each in (row.ours, row.peer) if each}
    samples: Samples = {name: [] for name in figures}
    for number in range(1, rounds + 1):
        print(f"round {number} of {rounds}", file=sys.stderr)
        for name in list(samples):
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


def judge(row: Comparison, samples: Samples) -> list[str]:
    """The row's cells. A ratio is taken within each round, so that drift cancels."""
    values = samples.get(key(row.ours), [])
    if row.peer:
        values = [ours / peer for ours, peer in zip(values, samples.get(key(row.peer), []))]
    target = " ".join(f"{sign} {bound:g}" for sign, bound in
                      ((">=", row.at_least), ("<=", row.at_most)) if bound is not None)
    cells = [row.name, describe(row.ours, samples), describe(row.peer, samples) if row.peer else ""]
    if not values:
        return cells + ["", "", target, "FAILED"]
    middle = median(values)
    met = (row.at_least or 0) <= middle and (row.at_most is None or middle <= row.at_most)
    return cells + [shown(middle), f"{shown(min(values))}..{shown(max(values))}", target,
                    "met" if met else "MISSED"]


def print_table(lines: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="run only the rows whose names match a pattern")
    parser.add_argument("--build", type=Path, default=HERE.parent / "build")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    known = all_comparisons()
    rows = [row for row in known if re.search("|".join(options.rows), row.name)]
    if not rows:
        parser.error(f"no such row; there are: {' '.join(row.name for row in known)}")
    with tempfile.TemporaryDirectory(prefix="verbatim-bench.") as scratch:
        rig = Rig(options.build.resolve(), Path(scratch))
        if len(rig.cores) < 2:
            parser.error("two cores are needed")
        samples = measure(rows, rig, options.rounds)

    lines = [judge(row, samples) for row in rows]
    print_table([["Row", "Ours", "Against", "Median", "Range", "Target", ""], *lines])
    # A missed target may be a busy machine. Only a row that did not run is an error.
    return 1 if any(line[-1] == "FAILED" for line in lines) else 0


if __name__ == "__main__":
    sys.exit(main())
