# SPDX-License-Identifier: BSD-2-Clause
"""The kernel API against libibverbs, over the same device."""
from figures import own_program, perftest
from rig import Comparison

COMPARISONS = [
    Comparison("kernel-latency", own_program("kernel_pingpong", "kernel_pingpong", "us"),
               perftest("ib_send_lat", 8, "us"), at_most=1.2),
]
