# SPDX-License-Identifier: BSD-2-Clause
"""Connections through rdma_cm: against TCP, against a tenth as many, and beside idle ids."""
from dataclasses import replace

from figures import own_program
from rig import Comparison, Figure

WAYS = ("one_by_one", "at_once")


def connections(transport: str, way: str, count: int) -> Figure:
    figure = own_program(f"connect {transport} {way} {count}", f"{transport}_{way}", "ms")
    return replace(figure, name=f"{count:,} {figure.name}")


def beside(kind: str, count: int) -> Figure:
    figure = own_program(f"connect_idle {kind} {count}", "round", "us")
    return replace(figure, name=f"beside {count:,} {kind} ids")


COMPARISONS = [
    *(Comparison(f"connect-{way.replace('_', '-')}", connections("rdma_cm", way, 1000),
                 connections("tcp", way, 1000), at_most=10) for way in WAYS),
    *(Comparison(f"scale-{name}-{way.replace('_', '-')}", connections(transport, way, 10_000),
                 connections(transport, way, 1000), at_most=12)
      for name, transport in (("connect", "rdma_cm"), ("hosts", "hosts")) for way in WAYS),
    *(Comparison(f"scale-{kind}-ids", beside(kind, 10_000), beside(kind, 1000), at_most=2)
      for kind in ("bound", "sharing", "listening", "connected", "timewait", "joined", "queued")),
]
