# SPDX-License-Identifier: BSD-2-Clause
"""How each kind of client is run and judged. Each shows by the counters that it used the device."""
import re

from harness import free_port, listening

UCX_ON_DEVICE = {"UCX_NET_DEVICES": "mlx5_0:1", "UCX_HANDLE_ERRORS": "none"}


def pingpong(host, command, iterations=200):
    port = free_port()
    command = f"{command} -n {iterations} -p {port}"
    for side in host.pair(command, f"{command} 127.0.0.1", listening(port)):
        assert re.search(f"^({iterations} iters in|success)", side.stdout, re.M)
        assert "invalid data" not in side.stdout
        assert side.stderr == ""
    host.assert_traffic(messages=2 * iterations)


def perftest(host, command, iterations=200):
    """Returns the sizes that have a row of results."""
    port = free_port()
    command = f"{command} -F -n {iterations} -p {port}"
    server, client = host.pair(command, f"{command} 127.0.0.1", listening(port))
    sizes = [int(size) for size in re.findall(r"^ *(\d+) +\d+ +\d+\.\d+ ", client.stdout, re.M)]
    assert sizes, client.stdout
    assert "verbatim:" not in server.stderr + client.stderr
    host.assert_traffic(messages=iterations * len(sizes))
    return sizes


def ucx_commands(host, program, arguments):
    """The server's, the client's, and the condition that the server is ready."""
    port = free_port()
    # Debian 13's takes itself for a rank of MPI unless its input is a terminal.
    host.stdin = "/dev/ptmx"
    return (f"{program} -p {port}", f"{program} 127.0.0.1 -p {port} {arguments} -w 10",
            listening(port))


def ucx_perftest(host, transport, test, size, program="ucx_perftest", env=None, iterations=200):
    sides = host.pair(*ucx_commands(host, program, f"-t {test} -s {size} -n {iterations}"),
                      {**UCX_ON_DEVICE, "UCX_TLS": transport, **(env or {})})
    assert re.search(rf"^Final: +{iterations} ", sides[1].stdout, re.M)
    for side in sides:
        assert not re.search("ERROR|verbatim:", side.stdout + side.stderr)
    # The bytes of small one-sided operations may take the direct path, which counts no bytes.
    host.assert_traffic(iterations, size=iterations * size if test.startswith("tag") else 0)


def fi_pingpong(host, endpoint, env=None, iterations=20):
    port = free_port()
    command = f"fi_pingpong -p verbs -e {endpoint} -c -I {iterations}"
    _, client = host.pair(f"{command} -B {port}", f"{command} -P {port} 127.0.0.1",
                          listening(port), env)
    rows = re.findall(rf"^\S+ +{iterations} +={iterations} ", client.stdout, re.M)
    assert len(rows) >= 3, client.stdout
    host.assert_traffic(messages=2 * iterations * len(rows))
