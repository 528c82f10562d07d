# SPDX-License-Identifier: BSD-2-Clause
"""1,000 connections through rdma_cm, against as many by TCP on loopback."""
from figures import own_program
from rig import Comparison

COMPARISONS = [
    Comparison(f"connect-{way.replace('_', '-')}",
               own_program(f"connect rdma_cm {way}", f"rdma_cm_{way}", "ms"),
               own_program(f"connect tcp {way}", f"tcp_{way}", "ms"), at_most=10)
    for way in ("one_by_one", "at_once")
]
