# SPDX-License-Identifier: BSD-2-Clause
"""What pinning costs: to memory that is not registered, and to the data path."""
from dataclasses import replace

from figures import own_program, perftest
from rig import Comparison, Figure, number_after


def with_regions(count: int, operation: str) -> Figure:
    return replace(own_program(f"pinning {count}", operation, "ns"),
                   name=f"{operation} beside {count:,} regions")


def without_device(count: int, operation: str) -> Figure:
    return Figure(f"{operation} beside {count:,} pages, with no device", "ns",
                  lambda rig: number_after(
                      operation, rig.run_once(f"{rig.program('pinning')} {count} plain")))


COMPARISONS = [
    *(Comparison(f"pinning-{operation.replace('_', '-')}-{count}", with_regions(count, operation),
                 without_device(count, operation), at_most=1.1)
      for operation in ("munmap", "free_large", "free_small") for count in (2, 100_000)),
    Comparison("pinning-latency", perftest("ib_send_lat", 64, "us"),
               perftest("ib_send_lat", 64, "us", options="--no-pinning"), at_most=1.05),
    Comparison("pinning-bandwidth", perftest("ib_write_bw", 65536, "MiB/s"),
               perftest("ib_write_bw", 65536, "MiB/s", options="--no-pinning"), at_least=0.95),
]
