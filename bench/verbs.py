# SPDX-License-Identifier: BSD-2-Clause
"""Plain verbs, and UCX on top of them, against UCX's own shared memory and the machine's floors."""
from dataclasses import replace

from figures import own_program, perftest, ucx
from rig import Comparison

KIB, MIB = 1 << 10, 1 << 20

COMPARISONS = [
    Comparison("send-latency", perftest("ib_send_lat", 8, "us"), ucx("tag_lat", 8, "us"),
               at_most=1.2, goal=1),
    *(Comparison(f"{verb}-bandwidth-{name}", perftest(f"ib_{verb}_bw", size, "MiB/s"),
                 ucx("tag_bw", size, "MiB/s"), at_least=2, goal=2.5)
      for name, size in (("64k", 64 * KIB), ("1m", MIB), ("16m", 16 * MIB))
      for verb in ("send", "write", "read")),
    # What is left under a sanitizer, or where Yama or seccomp deny process_vm_readv().
    *(Comparison(f"no-direct-bandwidth-{name}",
                 perftest("ib_write_bw", size, "MiB/s", options="--no-direct"),
                 ucx("tag_bw", size, "MiB/s")) for name, size in (("1m", MIB), ("16m", 16 * MIB))),
    *(Comparison(f"{verb}-rate", perftest(f"ib_{verb}_bw", 8, "M/s", "-I 8"),
                 ucx("tag_bw", 8, "M/s"), at_least=0.9, goal=1)
      for verb in ("send", "write")),
    Comparison("write-latency", perftest("ib_write_lat", 8, "us"),
               own_program("limits cma", "cma_latency", "us"), at_most=1.7),
    # No processor stores 3 bytes at once, so these cannot take the direct path.
    Comparison("write-latency-ring", perftest("ib_write_lat", 3, "us", "-n 20000"),
               own_program("limits cma", "cma_latency", "us"), at_most=2),
    Comparison("read-latency", perftest("ib_read_lat", 8, "us"),
               own_program("limits cma", "cma_latency", "us")),
    Comparison("ucx-latency", ucx("tag_lat", 8, "us", "rc_v"), ucx("tag_lat", 8, "us"),
               at_most=2.5),
    Comparison("ucx-bandwidth", ucx("tag_bw", MIB, "MiB/s", "rc_v"), ucx("tag_bw", MIB, "MiB/s"),
               at_least=1),
    Comparison("floor-latency", own_program("limits store", "store_latency", "us")),
    Comparison("floor-memcpy-64k", own_program("limits copy", "memcpy_65536", "MiB/s")),
    Comparison("floor-cma-64k", own_program("limits copy", "cma_65536", "MiB/s")),
    Comparison("idle-cpu", replace(own_program("idle", "idle", "%"), rounds=2), at_most=0.01),
    Comparison("resident-memory", replace(own_program("idle", "resident", "MiB"), rounds=2),
               at_most=8),
]
