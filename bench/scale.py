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


COMPARISONS = [
    *tenfold("qps", 10_000),
    *tenfold("failed-qps", 10_000),
    *tenfold("regions", 100_000),
    *tenfold("cq-entries", 4_000_000, rounds=3),
    *tenfold("region-mib", 8192, rounds=3),
    Comparison("scale-idle-qps", own_program("scale_idle", "among_idle_qps", "us"),
               own_program("scale_idle", "alone", "us"), at_most=1.2),
    Comparison("scale-mesh",
               replace(own_program("scale_mesh", "rings_of_64_processes", "MiB"), rounds=1),
               at_most=1024),
]
