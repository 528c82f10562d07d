# SPDX-License-Identifier: BSD-2-Clause
"""verbatim wait."""
import socket

import pytest

from harness import free_port


def start_waiting(host, *options):
    return host.start_plain([host.product.verbatim, "wait", "--fabric", host.fabric,
                             "--timeout=100", *options])


@pytest.mark.parametrize("family, address", [(socket.AF_INET, "127.0.0.1"),
                                             (socket.AF_INET6, "::1")])
def test_tcp_is_seen_and_not_connected_to(host, family, address):
    with socket.socket(family) as server:
        server.bind((address, 0))
        port = server.getsockname()[1]
        waiting = start_waiting(host, "--listen", port)
        assert "timed out" in host.command(f"wait --listen {port} --timeout 50ms", 1).stderr
        assert waiting.status is None
        server.listen()
        assert waiting.wait().stderr == ""
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert not host.fabric.exists()


@pytest.mark.parametrize("server", ["rping -s -p 7174", "udaddy"])
def test_rdma_cm_is_seen_in_a_fabric_that_comes_later(isolated_host, server):
    host, port = isolated_host, 7174
    waiting = start_waiting(host, "--listen", port)
    listener = host.start(server)
    waiting.wait()
    host.command(f"wait --listen {port} --timeout 0")
    listener.kill()
    host.command(f"wait --listen {port} --timeout 0", 1)


@pytest.mark.verbatim("--hosts 2")
def test_a_host_narrows_it(fabric):
    port = free_port()
    fabric.start_server(f"rping -s -p {port}", port, options="--host node2")
    fabric.command(f"wait --listen node2:{port} --timeout 0")
    fabric.command(f"wait --listen node1:{port} --timeout 0", 1)


def test_a_server_that_ends_is_not_waited_for(host):
    server = host.start("sleep 600")
    waiting = start_waiting(host, "--listen", free_port(), "--pid", server.pid)
    server.kill()
    assert "has ended" in waiting.wait(1).stderr


def test_only_new_traffic_counts(fabric):
    port = free_port()
    command = f"ibv_rc_pingpong -e -n 2000000000 -p {port}"
    server = fabric.start_server(command, port)
    client = fabric.start(f"{command} 127.0.0.1")
    fabric.command("wait --traffic 100KiB --timeout 100")
    server.kill()
    client.kill()
    assert "less than 1 has" in fabric.command("wait --traffic 1 --timeout 20ms", 1).stderr
