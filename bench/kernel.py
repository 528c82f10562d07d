# SPDX-License-Identifier: BSD-2-Clause
"""The kernel API against libibverbs, over the same device."""
from dataclasses import replace

from figures import own_program, perftest
from rig import Comparison, Figure


def pingpong(context: str) -> Figure:
    return replace(own_program(f"kernel_pingpong {context}", "kernel_pingpong", "us"),
                   name=f"kernel_pingpong, {context}")


COMPARISONS = [
    Comparison("kernel-latency", pingpong("direct"), perftest("ib_send_lat", 8, "us"), at_most=1.2),
    *(Comparison(f"kernel-{context}-latency", pingpong(context),
                 perftest("ib_send_lat", 8, "us", "-e -n 30000"), at_most=1.2)
      for context in ("softirq", "workqueue")),
]
