# SPDX-License-Identifier: BSD-2-Clause
"""Many objects against a tenth as many, and many processes."""
from dataclasses import replace
from typing import Optional

from figures import own_program
from rig import Comparison, Figure


def tenfold(kind: str, count: int, rounds: Optional[int] = None) -> list[Comparison]:
    def cost(count: int, label: str, unit: str) -> Figure:
        return replace(own_program(f"scale_objects {kind} {count}", label, unit),
                       name=f"{count:,} {kind}", rounds=rounds)

    return [Comparison(f"scale-{kind}-{label}", cost(count, label, unit),
                       cost(count // 10, label, unit), at_most=12)
            for label, unit in (("time", "ms"), ("memory", "MiB"))]


def beside(kind: str, count: int, operations: str, options: str = "") -> list[Comparison]:
    def cost(count: int, operation: str) -> Figure:
        return replace(own_program(f"scale_beside {kind} {count}", operation, "us", options),
                       name=f"{operation} beside {count:,} {kind}")

    return [Comparison(f"scale-beside-{kind}-{operation}", cost(count, operation),
                       cost(count // 10, operation), at_most=2)
            for operation in operations.split()]


COMPARISONS = [
    *tenfold("qps", 10_000),
    *tenfold("failed-qps", 10_000),
    *tenfold("regions", 100_000),
    *tenfold("cq-entries", 4_000_000, rounds=3),
    *tenfold("region-mib", 8192, rounds=3),
    *beside("qps", 20_000, "message create query resize"),
    *beside("groups", 8000, "message attach"),
    *beside("flows", 10_000, "frame create", "--link-layer ethernet"),
    *beside("rings", 10_000, "wqe create rest"),
    *beside("tags", 120, "match"),
    Comparison("scale-idle-qps", own_program("scale_idle", "among_idle_qps", "us"),
               own_program("scale_idle", "alone", "us"), at_most=1.2),
    # With no loans, all bulk data passes the rings.
    Comparison("scale-mesh",
               replace(own_program("scale_mesh", "rings_of_64_processes", "MiB", "--no-direct"),
                       rounds=1),
               at_most=256),
]
