# SPDX-License-Identifier: BSD-2-Clause
"""Programs that use mlx5 direct verbs and DEVX: rdma-core's suite, UCX and perftest."""
from pathlib import Path

import pytest

from clients import perftest, ucx_perftest
from suite import check_suite

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/devx/loopback.c"
TRANSPORTS = ["rc_x", "ud_x", "dc_x"]
TESTS = [("tag_lat", 8), ("tag_bw", 1 << 18), ("ucp_put_bw", 4096), ("ucp_get", 4096),
         ("ucp_fadd", 8), ("ucp_swap", 4)]


def run_ucx(host, transport, devx, test, size, program="ucx_perftest"):
    host.options += ["--ucx-direct"]
    env = {"UCX_IB_MLX5_DEVX": devx}
    if devx == "n":
        # Without DEVX, the strong fence of UCX 1.22 reads under a key that it never made.
        env["UCX_FENCE_MODE"] = "weak"
    ucx_perftest(host, transport, test, size, program, env, iterations=100)


@pytest.mark.parametrize("link_layer", ["infiniband", "ethernet"])
def test_suite(isolated_host, link_layer):
    isolated_host.options += ["--link-layer", link_layer]
    check_suite(isolated_host, "^test_mlx5", f"mlx5-{link_layer}.txt")


@pytest.mark.parametrize("test, size", TESTS)
@pytest.mark.parametrize("devx", ["y", "n"])
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_ucx(host, transport, devx, test, size):
    run_ucx(host, transport, devx, test, size)


@pytest.mark.conda
@pytest.mark.parametrize("test, size", TESTS)
@pytest.mark.parametrize("devx", ["y", "n"])
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_conda_ucx(host, conda, transport, devx, test, size):
    run_ucx(host, transport, devx, test, size, conda / "ucx_perftest")


@pytest.mark.parametrize("devx", ["y", "n"])
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_ucx_on_ethernet(host, transport, devx):
    host.options += ["--link-layer", "ethernet"]
    run_ucx(host, transport, devx, "tag_bw", 65536)


@pytest.mark.parametrize("program", ["ib_write_bw", "ib_read_bw", "ib_send_bw", "ib_send_lat"])
def test_perftest_over_dc(host, program):
    perftest(host, f"{program} -c DC")


@pytest.mark.parametrize("link_layer", ["infiniband", "ethernet"])
def test_devx_example(host, link_layer):
    """Built as a user would, against the distribution's libraries."""
    host.options += ["--link-layer", link_layer]
    program = host.compile(EXAMPLE, "-lmlx5 -libverbs")
    assert 'received "hello, DEVX"' in host.run([program]).stdout


def test_devlink_describes_the_function(host):
    host.options += ["--link-layer", "ethernet"]
    assert host.run("devlink dev show").stdout == "pci/7662:01:00.0\n"
    shown = host.run("devlink dev param show pci/7662:01:00.0 name enable_roce").stdout
    assert "cmode driverinit value true" in shown
    assert "mode legacy" in host.run("devlink dev eswitch show pci/7662:01:00.0").stdout
    assert "No such device" in host.run("devlink dev show pci/7662:03:00.0", status=1).stderr


def test_a_socket_that_asked_for_devlink_still_serves_other_families(host):
    program = """
import socket, struct
with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 16) as generic:
    for name in b"devlink\\0", b"nlctrl\\0\\0", b"devlink\\0":
        generic.send(struct.pack("IHHIIBBHHH", 32, 16, 1, 1, 0, 3, 1, 0, 12, 2) + name)
        assert name[:7] in generic.recv(8192)
"""
    host.run(["python3", "-c", program])


def test_an_interface_that_is_missing_is_named(host):
    refused = host.verbatim("run --link-layer ethernet --netdev nosuch0 -- true", status=2)
    assert "nosuch0" in refused.stderr
