# SPDX-License-Identifier: BSD-2-Clause
"""Programs that sleep until their completions come, against TCP on loopback."""
from dataclasses import replace

from figures import own_program, perftest, tcp
from rig import Comparison, Figure


def server(transport: str, label: str, unit: str) -> Figure:
    return replace(own_program(f"epoll_server {transport}", label, unit),
                   name=f"{label}, {transport}")


COMPARISONS = [
    Comparison("event-latency", perftest("ib_send_lat", 8, "us", "-e -n 30000"), tcp(8, "us"),
               at_most=0.9),
    Comparison("epoll-requests", server("rdma", "requests", "k/s"),
               server("tcp", "requests", "k/s"), at_least=1),
    Comparison("epoll-after-a-pause", server("rdma", "after_a_pause", "us"),
               server("tcp", "after_a_pause", "us")),
]
