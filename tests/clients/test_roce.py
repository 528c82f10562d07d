# SPDX-License-Identifier: BSD-2-Clause
"""Real programs between two addresses, which are two hosts with a fabric each."""
import re
import socket
import struct
import zlib
from contextlib import contextmanager

import pytest

from clients import UCX_ON_DEVICE
from harness import Host, free_port, listening, wait_until
from test_rdmacm import claimed

ROCE_PORT = 4791
NEW_LINK, NEW_ADDRESS, DELETE_ADDRESS = 16, 20, 21
MTU, MAX_SEGMENTS = 4, 40  # attributes of a link

with_and_without_loss = pytest.mark.parametrize("loss", [0, 2], ids=["clean", "lossy"])


class Network:
    """Two hosts. Servers run on the first."""

    def __init__(self, first, second):
        self.hosts = first, second
        self.place("127.0.0.2", "127.0.0.3")

    def place(self, *addresses):
        self.address = addresses[0]
        for host, address in zip(self.hosts, addresses):
            host.options = ["--address", address]

    def lose(self, percent):
        for host in self.hosts:
            host.options += ["--fault", f"drop:rate={percent}%"] if percent else []

    def pair(self, server_command, client_command, ready, env=None):
        server = self.hosts[0].serve(server_command, ready, env)
        client = self.hosts[1].run(client_command, env)
        return server.wait(), client

    def over_tcp(self, command):
        """Runs a program whose sides meet on a TCP port."""
        port = free_port()
        return self.pair(f"{command} -p {port}", f"{command} -p {port} 127.0.0.1", listening(port))

    def rping(self, count=50):
        options = f"-a {self.address} -V -v -C {count} -S 9000"
        server, client = self.pair(f"rping -s {options}", f"rping -c {options}",
                                   claimed(self.hosts[0]))
        assert client.stdout.count("ping data") == count
        assert "mismatch" not in client.stderr

    def total(self, counter):
        return sum(host.counters()[counter] for host in self.hosts)

    def assert_crossed(self, packets, loss=0):
        """Neither fabric has two processes, so what one sends has crossed the network."""
        assert self.total("port_rcv_packets") >= packets
        assert self.total("direct_operations") == 0
        assert not loss or self.total("duplicate_request") + self.total("out_of_sequence")


@pytest.fixture
def network(isolated_host, product):
    with Host(product) as second:
        yield Network(isolated_host, second)


def ask_kernel(kind, body, attribute, value):
    """As `ip` would, but that loses its rights in a user namespace."""
    request_with_ack = 5
    body += struct.pack("HH", 4 + len(value), attribute) + value
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        kernel.send(struct.pack("IHHII", 16 + len(body), kind, request_with_ack, 0, 0) + body)
        assert struct.unpack_from("i", kernel.recv(4096), 16) == (0,)


@contextmanager
def loopback_with(attribute, value, usual):
    link = struct.pack("4xi8x", socket.if_nametoindex("lo"))
    ask_kernel(NEW_LINK, link, attribute, struct.pack("I", value))
    try:
        yield
    finally:
        ask_kernel(NEW_LINK, link, attribute, struct.pack("I", usual))


@pytest.fixture(params=["IPv4", "IPv6"])
def either_network(request, network):
    addresses = ["fd00::2", "fd00::3"] if request.param == "IPv6" else []
    usable_at_once, local_address = 2, 2
    entry = struct.pack("BBBBI", socket.AF_INET6, 128, usable_at_once, 0,
                        socket.if_nametoindex("lo"))

    def change(kind):
        for address in addresses:
            ask_kernel(kind, entry, local_address, socket.inet_pton(socket.AF_INET6, address))

    change(NEW_ADDRESS)
    if addresses:
        network.place(*addresses)
    yield network
    change(DELETE_ADDRESS)


@with_and_without_loss
def test_rping(either_network, loss):
    either_network.lose(loss)
    either_network.rping(count=100)
    either_network.assert_crossed(1000, loss)


@pytest.mark.parametrize("kind, loss", [("rc", 0), ("rc", 2), ("srq", 0), ("srq", 2), ("xsrq", 0),
                                        ("xsrq", 2), ("uc", 0), ("ud", 0)])
def test_pingpong(network, kind, loss):
    network.lose(loss)
    checked = "" if kind == "xsrq" else "-c"
    for side in network.over_tcp(f"ibv_{kind}_pingpong -g 0 -n 200 {checked}"):
        assert re.search("^(200 iters in|success)", side.stdout, re.M)
        assert "invalid data" not in side.stdout
    network.assert_crossed(400, loss)


@with_and_without_loss
@pytest.mark.parametrize("command", [
    "ib_write_bw", "ib_read_bw", "ib_send_bw", "ib_atomic_bw", "ib_write_lat", "ib_read_lat",
    "ib_send_lat", "ib_send_bw -e", "ib_write_bw -b -q 4 -m 1024", "ib_send_bw -c XRC",
    "ib_write_bw -c DC",
])
def test_perftest(network, command, loss):
    network.lose(loss)
    _, client = network.over_tcp(f"{command} -F -n 300")
    assert re.search(r"^ *\d+ +\d+ +\d+\.\d+ ", client.stdout, re.M)
    network.assert_crossed(300, loss)


@pytest.mark.parametrize("server, client", [
    ("ucmatose -c 8", "ucmatose -c 8 -s 127.0.0.2"), ("udaddy", "udaddy -s 127.0.0.2"),
    ("rdma_server", "rdma_client -s 127.0.0.2"), ("rstream -T b -C 50 -S 9000", None),
    ("rstream -T a -C 50 -S 9000", None),
])
def test_connection_manager(network, server, client):
    network.pair(server, client or f"{server} -s 127.0.0.2", claimed(network.hosts[0]))
    network.assert_crossed(4)


def test_requests_find_their_listener_among_the_processes_of_a_host(network):
    first, second = network.hosts
    port = free_port()
    holder = first.serve(f"ibv_rc_pingpong -g 0 -p {port}", listening(port))
    first.serve("rping -s -P -a 0.0.0.0 -p 7001", claimed(first))
    for _ in range(2):
        client = second.run("rping -c -a 127.0.0.2 -p 7001 -V -v -C 5")
        assert client.stdout.count("ping data") == 5
        refused = second.run("rping -c -a 127.0.0.2 -p 7002 -C 1", status=None)
        assert "RDMA_CM_EVENT_REJECTED, error 8" in refused.stderr
        holder.kill()


@with_and_without_loss
def test_mpi_with_two_ranks_on_each_host(network, loss):
    network.lose(loss)
    first = network.hosts[0]
    program = first.compile("collectives.c", compiler="mpicc.openmpi")
    # Debian 13's mpirun crashes on "A : B", so each rank chooses its host.
    script = first.directory / "rank"
    script.write_text("".join(
        f"[ $((OMPI_COMM_WORLD_RANK / 2)) = {index} ] && exec {first.product.verbatim} run "
        f"--fabric {host.fabric} {' '.join(host.options)} -- {program}\n"
        for index, host in enumerate(network.hosts)))
    ranks = first.start_plain("mpirun.openmpi --oversubscribe --mca pml ucx --mca pml_ucx_tls any "
                              f"--mca btl self -n 4 sh {first.own(script)}",
                              {**UCX_ON_DEVICE, "UCX_TLS": "rc_v,self"}).wait()
    assert sorted(ranks.stdout.splitlines()) == [f"rank {rank} of 4: correct" for rank in range(4)]
    for host in network.hosts:
        host.assert_traffic(messages=100, size=1 << 20)


def icrc_is_right(packet):
    masked = bytearray(packet[:-4])
    if packet[0] >> 4 == 4:
        udp, variant = 20, [1, 8, 10, 11]
    else:
        udp, variant = 40, [1, 2, 3, 7]
        masked[0] |= 0x0f
    for offset in variant + [udp + 6, udp + 7, udp + 12]:
        masked[offset] = 0xff
    return zlib.crc32(b"\xff" * 8 + masked).to_bytes(4, "little") == packet[-4:]


def test_the_icrc_fits_the_headers_that_the_kernel_writes(either_network):
    """Linux does not promise the IP IDs that we count on. Here it splits each batch itself."""
    ipv4 = "." in either_network.address
    protocol, udp = (0x0800, 20) if ipv4 else (0x86dd, 40)
    packets = []
    with loopback_with(MAX_SEGMENTS, 1, 65535), \
            socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as tap:
        tap.bind(("lo", protocol))
        either_network.over_tcp("ibv_rc_pingpong -g 0 -n 4 -m 1024 -s 5000")
        with pytest.raises(BlockingIOError):
            while True:
                packets.append(tap.recv(1 << 16))
    packets = [each for each in packets if each[udp + 2:udp + 4] == ROCE_PORT.to_bytes(2, "big")]
    assert len(packets) >= 40 and all(map(icrc_is_right, packets))
    assert not ipv4 or any(each[4:6] == b"\0\4" for each in packets)
    assert either_network.total("port_rcv_errors") == 0


def test_the_port_follows_the_interface(network):
    first, second = network.hosts
    with loopback_with(MTU, 1500, 65536):
        shown = [host.run("ibv_devinfo -v").stdout for host in network.hosts]
        network.rping()
        assert "MTU 1500" in first.verbatim(["doctor", *first.options]).stdout
        port = free_port()
        command = f"ibv_rc_pingpong -g 0 -m 4096 -p {port}"
        first.serve(command, listening(port))
        client = second.run(f"{command} 127.0.0.1", status=1)
    assert re.search(r"active_mtu:\s+1024", shown[0]) and "::ffff:127.0.0.2, RoCE v2" in shown[0]
    assert len({re.search(r"node_guid:.*", each)[0] for each in shown}) == 2
    assert "lower path_mtu" in client.stderr


def test_a_request_to_a_silent_host_names_the_mend(network):
    client = network.hosts[1].start("rping -c -a 127.0.0.2")
    wait_until(lambda: "runs with --address" in client.stderr, "the hint")
    assert "127.0.0.2:7174 does not answer" in client.stderr


def test_a_datagram_rsocket_keeps_to_the_mtu(network):
    first, second = network.hosts
    with loopback_with(MTU, 1500, 65536):
        first.serve("udpong -b 127.0.0.2", claimed(first))
        command = "udpong -s 127.0.0.2 -T echo -C 5 -S"
        assert re.search(r"^custom +1000 ", second.run(f"{command} 1000").stdout, re.M)
        assert "Message too long" in second.run(f"{command} 1001", status=None).stderr


@pytest.mark.parametrize("address", ["192.0.2.77", "2001:db8::77", "fe80::77"])
def test_an_address_that_is_not_ours(isolated_host, address):
    isolated_host.options += ["--address", address]
    mend = f"{address} is not an address of this host: give --address one"
    assert mend in isolated_host.run("ibv_devinfo", status=None).stderr
    assert mend in isolated_host.verbatim(["doctor", "--address", address], status=1).stdout


def test_a_port_in_use(isolated_host):
    isolated_host.options += ["--address", "127.0.0.2"]
    mend = "UDP port 4791 of 127.0.0.2 is in use"
    with socket.socket(type=socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.2", ROCE_PORT))
        assert mend in isolated_host.run("ibv_devinfo", status=None).stderr
        assert mend in isolated_host.verbatim("doctor --address 127.0.0.2", status=1).stdout


def test_doctor_accepts_a_port_that_its_own_fabric_holds(network):
    host = network.hosts[0]
    host.serve("rping -s -a 127.0.0.2", claimed(host))
    report = host.verbatim(["doctor", "--fabric", host.fabric, *host.options]).stdout
    assert re.search(r"^ok +address +127\.0\.0\.2 on lo", report, re.M)


def test_a_side_without_an_address_is_told_so(network):
    first, second = network.hosts
    second.options = ["--link-layer", "ethernet"]
    port = free_port()
    command = f"ibv_rc_pingpong -g 3 -p {port}"
    for serving, calling, mend in [(first, second, "to reach another host, run with --address"),
                                   (second, first, "still run, with that --address")]:
        serving.serve(command, listening(port))
        assert mend in calling.run(f"{command} 127.0.0.1", status=1).stderr
    assert "--address" in second.run("rping -c -a 192.0.2.77 -C 1", status=None).stderr
