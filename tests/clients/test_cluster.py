# SPDX-License-Identifier: BSD-2-Clause
"""A cluster's hosts as launchers and middleware see them, and as the command shows them."""
import json
import os
import re
import signal
from xml.etree import ElementTree

import pytest

from harness import SOURCE, free_port, listening, wait_until
from machine import Machine

link_layers = pytest.mark.parametrize("link_layer", ["infiniband", "ethernet"])


def ssh(host, *words, status=0):
    return host.run([host.product.verbatim, "ssh", *words], status=status)


def on(host, name, command):
    return f"{host.product.verbatim} ssh {name} {command}"


@pytest.mark.parametrize("command", [
    "hostname", "uname -n", "cat /proc/sys/kernel/hostname", "hostid", "hostname -i",
    "cat /proc/sys/kernel/random/boot_id", "cat /etc/machine-id",
    "cat /sys/class/infiniband/mlx5_0/node_guid",
])
def test_each_host_has_its_own_and_keeps_it(host, command):
    host.options += ["--hosts", "3"]
    first, second, again = (ssh(host, name, command).stdout for name in ("node1", "node2", "node2"))
    assert first != second == again and first == host.run(command).stdout


def test_names_resolve_both_ways(host):
    host.options += ["--hosts", "3", "--host", "node2"]
    script = ("import socket; address = socket.gethostbyname('node3');"
              "print(socket.getfqdn(), address, socket.getnameinfo((address, 0), 0)[0],"
              "socket.gethostbyaddr(address)[0], socket.gethostbyname('localhost'))")
    assert host.run(["python3", "-c", script]).stdout == "node2 127.3.0.3 node3 node3 127.0.0.1\n"


def test_ssh_behaves_as_ssh(host):
    host.options += ["--hosts", "3"]
    assert ssh(host, "-x", "-o", "BatchMode=yes", "-p22", "me@node2", "-T", "echo", "a  b", "';'",
               "$(hostname)").stdout == "a b ; node2\n"
    ssh(host, "127.3.0.3", "test $(hostname) = node3 && exit 7", status=7)
    assert "node4" in ssh(host, "node4", "true", status=255).stderr
    host.stdin = host.directory / "typed"
    host.stdin.write_text("hostname\n")
    assert ssh(host, "node3").stdout == "node3\n"
    assert ssh(host, "-n", "node3", "cat").stdout == ""


def test_a_host_outlasts_the_launchers_environment_but_not_the_option(host):
    host.options += ["--hosts", "3"]
    verbatim = host.product.verbatim
    assert ssh(host, "node2", on(host, "node3", "VERBATIM_HOST=node1 hostname")).stdout == "node3\n"
    assert ssh(host, "node2", f"{verbatim} run --host node1 hostname").stdout == "node1\n"
    script = f'eval "$({verbatim} env --host node1)"; hostname'
    assert ssh(host, "node2", script).stdout == "node1\n"


@pytest.fixture
def machine(product, isolated_host):
    """Open MPI 5's launcher crashes on any list of hosts where loopback is the only interface."""
    with Machine(product) as made:
        made.ip("link add eth0 type veth peer name eth1", "address add 192.0.2.1/24 dev eth0",
                "link set lo up", "link set eth0 up", "link set eth1 up")
        wait_until(made.has_carrier, "the link")
        yield made


LAUNCHERS = {
    "openmpi": "mpirun.openmpi --mca plm_rsh_agent '{verbatim} ssh' --mca pml ucx "
               "--mca pml_ucx_tls any --mca pml_ucx_devices any --bind-to none --host {hosts}",
    "mpich": "mpiexec.mpich -launcher-exec {verbatim}-ssh -hosts {hosts}",
}


@pytest.mark.parametrize("mpi, link_layer", [("openmpi", "infiniband"), ("openmpi", "ethernet"),
                                             ("mpich", "infiniband")])
def test_mpi_has_one_rank_on_each_of_eight_hosts(machine, mpi, link_layer):
    host, names = machine, [f"node{number}" for number in range(1, 9)]
    host.options += ["--hosts", "8", "--link-layer", link_layer]
    program = host.compile("collectives.c", compiler=f"mpicc.{mpi}")
    launcher = LAUNCHERS[mpi].format(verbatim=host.product.verbatim, hosts=",".join(names))
    ranks = host.run(f"{launcher} -n 8 {program} where", {"FI_PROVIDER": "verbs;ofi_rxm"})
    assert sorted(ranks.stdout.splitlines()) == [
        f"rank {rank} of 8, alone on {name}: correct" for rank, name in enumerate(names)]
    # Its part of the largest all-to-all.
    assert all(host.counters(name)["port_rcv_bytes"] >= 7 << 17 for name in names)


def between_hosts(host, server, client, port):
    return host.pair(on(host, "node2", server), on(host, "node1", client), listening(port))


@link_layers
@pytest.mark.parametrize("endpoint", ["msg", "rdm"])
def test_libfabric_between_two_of_eight_hosts(isolated_host, endpoint, link_layer):
    host, port = isolated_host, free_port()
    host.options += ["--hosts", "8", "--link-layer", link_layer]
    command = f"fi_pingpong -p verbs -e {endpoint} -c -I 20 -S 65536"
    _, client = between_hosts(host, f"{command} -B {port}", f"{command} -P {port} node2", port)
    assert re.search(r"^64k +20 +=20 ", client.stdout, re.M)
    received = [host.counters(f"node{number}")["port_rcv_bytes"] for number in (1, 2, 3)]
    assert min(received[:2]) >= 20 << 16 and received[2] == 0


def test_ucx_takes_the_device_and_not_its_shared_memory(isolated_host):
    host, port = isolated_host, free_port()
    host.options += ["--hosts", "2"]
    host.stdin = "/dev/ptmx"
    command = f"ucx_perftest -p {port}"
    between_hosts(host, command, f"{command} node2 -t tag_bw -s 65536 -n 100 -w 10", port)
    assert host.counters("node2")["port_rcv_bytes"] >= 100 << 16


@link_layers
def test_the_example_fails_over_when_the_far_end_of_its_rail_breaks(host, link_layer):
    host.options += ["--hosts", "4", "--devices", "2", "--rails", "--link-layer", link_layer]
    example = host.compile(SOURCE / "examples/failover/failover.c", "-libverbs")
    program = host.start([example, host.product.verbatim, "ssh", "node4"])
    wait_until(lambda: program.stdout or program.status, "the stream")
    host.command("link down node4/mlx5_0/1")
    wait_until(lambda: host.counters("node4/mlx5_1")["port_rcv_bytes"], "the second rail")
    os.killpg(program.pid, signal.SIGINT)
    assert re.fullmatch(r"on mlx5_0 .*\non mlx5_1 .*\nreceived \d+ bytes, all in order\n",
                        program.wait().stdout)


def start_stream(host):
    port = free_port()
    host.options += ["--hosts", "4"]
    command = f"ib_write_bw -F -D 100 -u 20 -p {port}"
    host.serve(on(host, "node3", command), listening(port))
    host.command("link set node3 rate=100Mb/s")
    host.start(on(host, "node1", f"{command} node3"))
    wait_until(lambda: host.counters("node3")["port_rcv_bytes"], "traffic")


def loaded_cables(host):
    loads = re.findall(r'tooltip="(\S+) - (\S+): (\d+) bytes there, (\d+) back',
                       host.command("map").stdout)
    return {(near, far) for near, far, there, back in loads if int(there) + int(back)}


def test_the_map_shows_the_load_move_to_the_other_spine(host):
    start_stream(host)
    before = loaded_cables(host)
    assert len(before) == 4 and ("node1/mlx5_0/1", "leaf1/1") in before
    (spine,) = {far.split("/")[0] for _, far in before if "spine" in far}
    host.command(f"link down {spine}")
    wait_until(lambda: len(loaded_cables(host)) == 6, "the other spine")
    assert len(re.findall(r" -- .*color=red", host.command("map").stdout)) == 2
    picture = ElementTree.fromstring(host.command("map --svg").stdout)
    assert [text.text for text in picture.iterfind(".//{*}text[@fill='red']")] == [spine]
    assert len(picture.findall(".//{*}path[@stroke='red']")) == 2


def test_status_and_top_group_by_host_and_name_the_partition(host):
    start_stream(host)
    for subcommand in ("status", "top --count 1 --interval 0.1"):
        groups = re.split(r"(?m)^Host ", host.command(subcommand).stdout)[1:]
        assert [each.split()[0] for each in groups if "ib_write_bw" in each] == ["node1", "node3"]
    host.command("partition node3,node4")
    report = json.loads(host.command("status --json").stdout)
    assert sorted(process["host"] for process in report["processes"]) == ["node1", "node3"]
    assert "partition" in host.command("status").stdout
    host.command("heal")
    assert not re.search("=|cut off", host.command("link").stdout)
