# SPDX-License-Identifier: BSD-2-Clause
"""More threads that poll than cores, against one thread, for each second of CPU time."""
from dataclasses import replace

from figures import own_program
from rig import Comparison, Figure


def reads(threads: int, cqs: str, peer: str) -> Figure:
    return replace(own_program(f"crowd {threads} {cqs} {peer}", "reads", "k/s"),
                   name=f"READs of {threads} on {cqs} CQs, {peer}", rounds=3)


# Two cores that take turns at one ring do half of what one does, for each second of their time.
COMPARISONS = [
    Comparison(f"crowd-{peer}-{threads}-{cqs}", reads(threads, cqs, peer), reads(1, "own", peer),
               at_least=0.25, goal=0.5)
    for peer in ("loopback", "process", "host")
    for threads, cqs in ((48, "own"), (256, "own"), (256, "shared"))
]
