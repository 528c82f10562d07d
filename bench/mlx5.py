# SPDX-License-Identifier: BSD-2-Clause
"""Programs that drive the card's rings by themselves, against TCP on loopback."""
from figures import own_program, tcp, ucx
from rig import Comparison

MIB = 1 << 20

COMPARISONS = [
    Comparison("ring-latency", own_program("mlx5_rings latency", "ring_latency", "us"),
               tcp(8, "us"), at_most=1),
    Comparison("rc-x-latency", ucx("tag_lat", 8, "us", "rc_x", "--ucx-direct", 20_000),
               tcp(8, "us"), at_most=1),
    Comparison("rc-x-rate", ucx("tag_bw", 8, "M/s", "rc_x", "--ucx-direct", 200_000),
               ucx("tag_bw", 8, "M/s")),
    Comparison("rc-x-bandwidth", ucx("tag_bw", MIB, "MiB/s", "rc_x", "--ucx-direct", 3000),
               tcp(MIB, "MiB/s"), at_least=1),
    Comparison("ring-idle-cpu", own_program("mlx5_rings idle", "watching", "%"), at_most=1),
]
