# SPDX-License-Identifier: BSD-2-Clause
"""perftest and qperf."""
import itertools
import re

import pytest

from clients import perftest
from harness import free_port, listening

either_path = pytest.mark.parametrize("denied", [False, True], ids=["direct", "denied"])


# Each size costs perftest a wait for its clock, and of the latencies only WRITE's has two paths.
@pytest.mark.parametrize("verb, measure, denied", [
    *(pytest.param(verb, "lat", denied, marks=pytest.mark.slow) for verb, denied in
      [("send", False), ("write", False), ("read", False), ("write", True)]),
    *itertools.product(["send", "write", "read"], ["bw"], [False, True]),
])
def test_every_size(host, verb, measure, denied):
    host.deny_process_vm = denied
    sizes = perftest(host, f"ib_{verb}_{measure} -a", iterations=10)
    assert sizes == [2 ** power for power in range(1, 24)]


@pytest.mark.parametrize("verb, denied", [("send", False), ("write", False), ("write", True),
                                          ("read", False)])
@pytest.mark.parametrize("size", [2, 4096, 1 << 23])
def test_latency(host, verb, denied, size):
    host.deny_process_vm = denied
    assert perftest(host, f"ib_{verb}_lat -s {size}", iterations=10) == [size]


@either_path
@pytest.mark.parametrize("measure", ["lat", "bw"])
@pytest.mark.parametrize("operation", ["FETCH_AND_ADD", "CMP_AND_SWAP"])
def test_atomics(host, operation, measure, denied):
    host.deny_process_vm = denied
    assert perftest(host, f"ib_atomic_{measure} -A {operation}") == [8]


@pytest.mark.parametrize("command", [
    "ib_send_bw -c UC", "ib_send_bw -c UD", "ib_send_bw -c XRC", "ib_write_bw -c UC",
    "ib_send_bw -e", "ib_send_lat -e", "ib_send_bw -b", "ib_write_bw -b", "ib_read_bw -q 8",
    "ib_send_bw --use-srq", "ib_write_bw -s 8 -I 64 -l 8", "ib_write_bw --use_old_post_send",
    "ib_read_bw --odp",
])
def test_variant(host, command):
    perftest(host, command)


@pytest.mark.parametrize("options", ["--link-layer ethernet", "--model generic"])
def test_other_device(host, options):
    host.options += options.split()
    perftest(host, "ib_write_bw")


@pytest.mark.parametrize("test", [
    "rc_bw", "rc_bi_bw", "rc_lat", "rc_rdma_read_bw", "rc_rdma_read_lat", "rc_rdma_write_bw",
    "rc_rdma_write_lat", "rc_rdma_write_poll_lat", "rc_compare_swap_mr", "rc_fetch_add_mr",
    "ver_rc_compare_swap", "ver_rc_fetch_add", "uc_bw", "uc_bi_bw", "uc_lat", "uc_rdma_write_bw",
    "uc_rdma_write_lat", "uc_rdma_write_poll_lat", "ud_bw", "ud_bi_bw", "ud_lat",
])
def test_qperf(host, test):
    port = free_port()
    host.serve(f"qperf -lp {port}", listening(port))
    client = host.run(f"qperf 127.0.0.1 -lp {port} -t 1 {test}")
    assert re.search(r"(bw|latency|msg_rate) += +[0-9.]*[1-9]", client.stdout), str(client)
    assert client.stderr == ""
    host.assert_traffic(messages=10)
