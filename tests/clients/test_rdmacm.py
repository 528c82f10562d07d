# SPDX-License-Identifier: BSD-2-Clause
"""Programs that connect through librdmacm: its own utilities, perftest, qperf and fio."""
import random
import re
import struct
from pathlib import Path

import pytest

from harness import free_port, listening
from suite import rdma_core_release

LISTENERS, MULTICAST = 2, 3  # enum vb_claim_space
# As in src/fabric/claim_table.h: where the slots begin, the fields of one, and CLAIM_HELD.
FIRST_SLOT, SLOT, HELD = 4096 + 128, "<IBB18x", 4

both_link_layers = pytest.mark.parametrize("link_layer", ["infiniband", "ethernet"])


def claimed(host, space=LISTENERS):
    """A condition: the fabric has a claim in this space. Connecting would use up a server."""
    def condition():
        file = host.fabric / "fabric"
        if not file.exists():
            return False
        locks = re.findall(rf":{file.stat().st_ino} (\d+) ", Path("/proc/locks").read_text())
        living = {int(start) & 0xffffffff for start in locks}
        slots = struct.iter_unpack(SLOT, file.read_bytes()[FIRST_SLOT:])
        return any(slot[0] in living and slot[1:] == (space, HELD) for slot in slots)
    return condition


def pair(host, server, client, link_layer="infiniband", messages=1, size=0, ready=None):
    host.options += ["--link-layer", link_layer]
    sides = host.pair(server, client, ready or claimed(host))
    for side in sides:
        assert "verbatim:" not in side.stderr
    host.assert_traffic(messages, size)
    return sides


@both_link_layers
@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_rping(host, link_layer, address):
    options = f"-a {address} -V -v -C 20 -S 1000"
    server, client = pair(host, f"rping -s {options}", f"rping -c {options}", link_layer, 120)
    assert server.stdout.count("server ping data") == client.stdout.count("ping data") == 20
    assert "mismatch" not in client.stderr


def test_rping_with_its_own_qps(host):
    options = "-a 127.0.0.1 -V -v -C 5 -q"
    _, client = pair(host, f"rping -s {options}", f"rping -c {options}", messages=30)
    assert client.stdout.count("ping data") == 5


def test_rping_serves_one_client_after_another(host):
    server = host.serve("rping -s -P -a 0.0.0.0", claimed(host))
    for _ in range(3):
        assert host.run("rping -c -a 127.0.0.1 -V -v -C 3").stdout.count("ping data") == 3
    assert server.status is None


def test_rping_without_a_server(host):
    host.options += ["--explain"]
    client = host.run("rping -c -a 127.0.0.1 -C 1", status=None)
    assert client.status != 0
    assert "RDMA_CM_EVENT_REJECTED, error 8" in client.stderr
    assert "nobody in this fabric listens on 127.0.0.1:7174" in client.stderr


@both_link_layers
@pytest.mark.parametrize("options", ["", "-m -t 32 -a 14"])
def test_ucmatose(host, link_layer, options):
    command = f"ucmatose -c 8 -C 10 {options}"
    for side in pair(host, command, f"{command} -s 127.0.0.1", link_layer, 160):
        assert "return status 0" in side.stdout


@both_link_layers
def test_udaddy(host, link_layer):
    command = "udaddy -c 3 -C 10"
    for side in pair(host, command, f"{command} -s 127.0.0.1", link_layer, 60):
        assert "data transfers complete" in side.stdout


@both_link_layers
def test_mckey(host, link_layer):
    command = "mckey -m 239.1.2.3 -b 127.0.0.1 -C 10"
    for side in pair(host, command, f"{command} -s", link_layer, 10,
                     ready=claimed(host, MULTICAST)):
        assert "data transfers complete" in side.stdout


def test_cmtime(host):
    # Since release 52 they also meet on a TCP port, which the server opens last.
    ready = listening(7471) if rdma_core_release() >= 52 else claimed(host)
    host.serve("cmtime -b 127.0.0.1 -c 200", ready)
    assert re.search(r"^(cm )?connect +[:\d]", host.run("cmtime -s 127.0.0.1 -c 200").stdout, re.M)
    host.assert_traffic(messages=400)


@both_link_layers
def test_rdma_server(host, link_layer):
    for side in pair(host, "rdma_server", "rdma_client -s 127.0.0.1", link_layer, 2):
        assert "end 0" in side.stdout


@pytest.mark.parametrize("kind", ["r", "x"])
def test_rdma_xserver(host, kind):
    for side in pair(host, f"rdma_xserver -c {kind}", f"rdma_xclient -s 127.0.0.1 -c {kind}"):
        assert "end 0" in side.stdout


@pytest.mark.parametrize("mode", ["async", "blocking", "nonblocking", "blocking -f ip"])
@pytest.mark.parametrize("program", ["rstream", "riostream"])
def test_streams(host, program, mode):
    command = f"{program} -T verify -T {mode} -I 5 -C 3 -S 300000"
    _, client = pair(host, command, f"{command} -s 127.0.0.1", messages=2 * 15 * 9)
    assert re.search(r"^custom +\S+ +3 +5 ", client.stdout, re.M)
    assert "verification failed" not in client.stdout


def test_sockets_become_rsockets_under_rdma_cores_preload(host):
    library = next(Path("/usr/lib").glob("*/rsocket/librspreload.so"))
    command = f"LD_PRELOAD=$LD_PRELOAD:{library} exec rstream -T sockets -T verify -I 5 -S 100000"
    pair(host, ["sh", "-c", f"{command} -C 3"], ["sh", "-c", f"{command} -C 3 -s 127.0.0.1"],
         messages=2 * 15 * 3)


def test_rcopy(host):
    data = random.Random(1).randbytes(3_000_001)
    (host.directory / "source").write_bytes(data)
    host.own(host.directory / "source")
    host.serve("rcopy", claimed(host))
    host.run("rcopy source 127.0.0.1:copy")
    assert (host.directory / "copy").read_bytes() == data
    host.assert_traffic(size=len(data))


@both_link_layers
def test_udpong(host, link_layer):
    host.options += ["--link-layer", link_layer]
    host.serve("udpong -b 127.0.0.1", claimed(host))
    client = host.run("udpong -s 127.0.0.1 -T echo -C 100 -S 1000")
    assert re.search(r"^custom +1000 +200 ", client.stdout, re.M)
    host.assert_traffic(messages=200, size=200_000)


@pytest.mark.parametrize("command, link_layer", [
    ("ib_send_lat", "infiniband"), ("ib_send_bw -q 4", "ethernet"), ("ib_write_lat", "ethernet"),
    ("ib_write_bw -b", "infiniband"), ("ib_read_bw", "infiniband"), ("ib_atomic_lat", "infiniband"),
    ("ib_send_lat -c UD", "infiniband"),
])
def test_perftest(host, command, link_layer):
    command = f"{command} -R -F -n 200"
    _, client = pair(host, command, f"{command} 127.0.0.1", link_layer, 200)
    assert re.search(r"^ *\d+ +\d+ +\d+\.\d+ ", client.stdout, re.M)


@pytest.mark.parametrize("test", ["rc_lat", "rc_rdma_read_bw"])
def test_qperf(host, test):
    port = free_port()
    host.serve(f"qperf -lp {port}", listening(port))
    client = host.run(f"qperf 127.0.0.1 -lp {port} -cm1 -t 1 {test}")
    assert re.search(r"(latency|bw) += +[0-9.]*[1-9]", client.stdout)
    host.assert_traffic(messages=10)


@pytest.mark.parametrize("verb", ["write", "read", "send"])
def test_fio(host, verb):
    command = "fio --name=job --ioengine=rdma --port=8998 --bs=64k --size=4m"
    # fio never retries after an RNR NAK, so the server must have a receive for every block.
    _, client = pair(host, f"{command} --rw=read --iodepth=64",
                     f"{command} --rw=write --iodepth=4 --hostname=127.0.0.1 --verb={verb}",
                     messages=64)
    assert "err= 0" in client.stdout and "io=4096KiB" in client.stdout
