# SPDX-License-Identifier: BSD-2-Clause
"""Real programs over several adapters, the commands for cables, and how adapters are found."""
import json
import os
import re
import signal
from pathlib import Path

import pytest

from clients import ucx_commands
from harness import SOURCE, free_port, listening, wait_until

BOTH_LINK_LAYERS = pytest.mark.parametrize("link_layer", ["infiniband", "ethernet"])


def sent_bytes(host, port):
    counters = host.counters(port)
    return counters["port_xmit_bytes"] + counters["direct_bytes"]


def rdma(host, arguments):
    return json.loads(host.run(f"rdma -j {arguments}").stdout)


@BOTH_LINK_LAYERS
@pytest.mark.parametrize("test", ["ib_write_bw", "ib_send_lat", "ib_read_bw", "ib_send_bw -c UD",
                                  "ib_write_bw -c DC", "ib_send_bw -c XRC"])
def test_perftest_between_two_adapters(host, link_layer, test):
    host.options += ["--devices", "2", "--ports", "2", "--link-layer", link_layer]
    port = free_port()
    command = f"{test} -F -n 100 -s 2048 -p {port}"
    host.pair(f"{command} -d mlx5_1 -i 2", f"{command} -d mlx5_0 127.0.0.1", listening(port))
    assert sent_bytes(host, "mlx5_1/2" if "read" in test else "mlx5_0/1") >= 100 * 2048
    assert host.counters("mlx5_0/2")["port_xmit_packets"] == 0
    assert host.counters("mlx5_1/1")["port_rcv_packets"] == 0


@BOTH_LINK_LAYERS
@pytest.mark.parametrize("transport, options, rails", [
    ("rc_v", "--devices 2", ["mlx5_0:1", "mlx5_1:1"]),
    ("rc_v", "--devices 2 --ports 2", ["mlx5_0:2", "mlx5_1:1"]),
    ("rc_x", "--devices 2 --ucx-direct", ["mlx5_0:1", "mlx5_1:1"]),
    ("dc_x", "--devices 2 --ports 2 --ucx-direct", ["mlx5_0:1", "mlx5_1:2"]),
])
def test_ucx_stripes_over_two_rails(host, link_layer, transport, options, rails):
    host.options += [*options.split(), "--link-layer", link_layer]
    size, count = 1 << 20, 40
    host.pair(*ucx_commands(host, "ucx_perftest", f"-t tag_bw -s {size} -n {count}"),
              {"UCX_NET_DEVICES": ",".join(rails), "UCX_TLS": transport,
               "UCX_MAX_RNDV_RAILS": "2", "UCX_HANDLE_ERRORS": "none"})
    assert min(sent_bytes(host, rail) for rail in rails) > size * count // 4


@BOTH_LINK_LAYERS
def test_the_example_fails_over_and_back(host, link_layer):
    host.options += ["--devices", "2", "--link-layer", link_layer]
    program = host.start([host.compile(SOURCE / "examples/failover/failover.c", "-libverbs")])
    for step, (rail, action) in enumerate([("mlx5_0", "down"), ("mlx5_1", "up"), ("mlx5_0", "down"),
                                           ("mlx5_1", "up"), ("mlx5_0", None)]):
        wait_until(lambda: program.stdout.count("\n") > step or program.status, rail)
        assert program.stdout.splitlines()[step].startswith(f"on {rail} ")
        before = sent_bytes(host, rail)
        wait_until(lambda: sent_bytes(host, rail) > before, f"traffic on {rail}")
        if action:
            host.command(f"link {action} mlx5_0/1")
    os.kill(program.pid, signal.SIGINT)
    assert re.search(r"^received [1-9]\d+ bytes, all in order$", program.wait().stdout, re.M)
    assert "the cable of mlx5_0/1 is down" in program.stderr


def test_rping_between_the_addresses_of_two_ports(host):
    host.options += ["--devices", "2"]
    host.pair("rping -s -C 5 -V -a 127.2.1.1", "rping -c -C 5 -V -a 127.2.1.1 -I 127.2.0.1",
              lambda: any(each["state"] == "LISTEN" for each in rdma(host, "resource show cm_id")))
    assert sent_bytes(host, "mlx5_0") and sent_bytes(host, "mlx5_1")


@BOTH_LINK_LAYERS
def test_libfabric_has_a_domain_for_each_adapter(isolated_host, link_layer):
    host = isolated_host
    host.options += ["--devices", "2", "--link-layer", link_layer]
    listed = host.run("fi_info -p verbs -t FI_EP_MSG -v").stdout
    pairs = re.findall(r"src_addr: fi_sockaddr_in://(127\.2\S+):.*?name: (mlx5_\d)\n", listed, re.S)
    assert set(pairs) == {("127.2.0.1", "mlx5_0"), ("127.2.1.1", "mlx5_1")}


def test_a_cable_that_is_down_is_named_everywhere(host):
    host.options += ["--devices", "2", "--ports", "2"]
    assert host.run("true").stderr == ""
    host.command("link down mlx5_1/2")
    states = dict(line.split()[:2] for line in host.command("link").stdout.splitlines()[1:])
    assert states == {"mlx5_0/1": "up", "mlx5_0/2": "up", "mlx5_1/1": "up", "mlx5_1/2": "down"}
    said = "the cable of mlx5_1/2 is down"
    assert host.run("true").stderr == f"verbatim: {said}; see verbatim link\n"
    assert said in host.command("status").stdout and said in host.command("doctor").stdout
    assert {"name": "mlx5_1/2", "state": "down"} in json.loads(
        host.command("status --json").stdout)["ports"]
    assert host.run("cat /sys/class/infiniband/mlx5_1/ports/2/state "
                    "/sys/class/infiniband/mlx5_1/ports/1/state "
                    "/sys/class/infiniband/mlx5_1/ports/2/counters/link_downed").stdout.split(
                        "\n") == ["1: DOWN", "4: ACTIVE", "1", ""]
    assert [link["state"] for link in rdma(host, "link")] == ["ACTIVE"] * 3 + ["DOWN"]


def test_status_finds_a_qp_behind_a_cable(host):
    host.options += ["--devices", "2"]
    port = free_port()
    command = f"ib_write_bw -F -D 100 -u 30 -p {port}"
    host.serve(f"{command} -d mlx5_1", listening(port))
    host.start(f"{command} -d mlx5_0 127.0.0.1")
    wait_until(lambda: sent_bytes(host, "mlx5_0"), "traffic")
    host.command("link down mlx5_1")
    assert "leads to mlx5_1/1, whose cable is down" in host.command("status").stdout


@pytest.mark.parametrize("arguments, cause", [
    ("link down mlx5_2/1", "no 'mlx5_2/1'; the fabric has mlx5_0/1, mlx5_1/1"),
    ("link down mlx5_0/1 mlx5_1/2", "no 'mlx5_1/2'; the fabric has mlx5_0/1, mlx5_1/1"),
    ("link down mlx5_0/", "the fabric has"),
    ("link down", "needs a port"),
    ("link sideways mlx5_0/1", "down, up or set"),
    ("unplug mlx5_10", "the fabric has mlx5_0/1, mlx5_1/1"),
    ("unplug mlx5_1/1", "not an adapter"),
    ("counters vb0", "the fabric has"),
    ("run --devices 33 true", "1 to 32"),
    ("run --devices 0 true", "1 to 32"),
    ("run --ports 3 true", "--ports"),
])
def test_what_does_not_exist_is_refused_in_one_line(host, arguments, cause):
    host.command("run --devices 2 true")
    refusal = host.command(arguments, status=2).stderr
    assert cause in refusal and refusal.count("\n") == 1
    assert re.findall(r"^\S+ +(\S+)", host.command("link").stdout, re.M) == ["STATE", "up", "up"]


def test_each_adapter_has_a_place_in_the_pci_tree(host):
    host.options += ["--devices", "2"]
    real = {path.name for path in Path("/sys/bus/pci/devices").glob("*")}
    listed = set(host.run("ls /sys/bus/pci/devices").stdout.split())
    places = host.run(["python3", "-c", """if True:
        import ctypes
        realpath = ctypes.CDLL(None).realpath
        realpath.restype = ctypes.c_char_p
        for name in b"0", b"1":
            print(realpath(b"/sys/class/infiniband/mlx5_%s/device" % name, None).decode())"""])
    for place in places.stdout.split():
        assert re.fullmatch(r"/sys/devices/pci\w{4}:\w\w(/\w{4}:\w\w:\w\w\.\d){2}", place)
        assert Path(place).name in listed - real
        vendor, node = host.run(f"cat {place}/vendor {place}/numa_node").stdout.split()
        assert vendor != "0x15b3" and Path(f"/sys/devices/system/node/node{node}").exists()
    assert len(set(places.stdout.split())) == 2 and real < listed
    shown = host.run("lstopo-no-graphics --of console").stdout
    for name in "mlx5_0", "mlx5_1":
        assert re.search(rf'PCIBridge\n +PCI \S+ \(InfiniBand\)\n +OpenFabrics "{name}"', shown)


def test_the_gid_table_in_sysfs_follows_the_cable(host):
    host.options += ["--link-layer", "ethernet"]
    port = "/sys/class/infiniband/mlx5_0/ports/1"
    third = f"cat {port}/gids/3 {port}/gid_attrs/types/3"
    assert host.run(third).stdout == "0000:0000:0000:0000:0000:ffff:7f02:0001\nRoCE v2\n"
    assert len(host.run(f"ls {port}/gids").stdout.split()) == 255
    host.command("link down --admin mlx5_0/1")
    emptied = host.run(third, status=1)
    assert emptied.stdout == ":".join(["0000"] * 8) + "\n" and "Invalid argument" in emptied.stderr


def test_the_rdma_tool_lists_the_adapters_that_are_plugged_in(host):
    host.options += ["--devices", "3", "--link-layer", "ethernet"]
    host.run("true")
    host.command("unplug mlx5_1")
    guid = host.run("cat /sys/class/infiniband/mlx5_2/node_guid").stdout.strip()
    devices = rdma(host, "dev")
    assert [device["ifname"] for device in devices] == ["mlx5_0", "mlx5_2"]
    assert devices[1]["node_guid"] == guid
    assert [link["netdev"] for link in rdma(host, "link show mlx5_2/1")] == ["lo:mlx5_2p1"]
    assert "shared" in host.run("rdma system").stdout


def test_the_rdma_tool_lists_the_objects_of_other_processes(host):
    host.options += ["--devices", "2"]
    port, count = free_port(), 3000  # more than a socket holds
    server = host.serve(f"ib_write_bw -d mlx5_1 -s 8 -t 2 -q {count} -D 100 -F -p {port}",
                        listening(port))
    host.start(f"ib_write_bw -d mlx5_0 -s 8 -t 2 -q {count} -D 100 -F -p {port} 127.0.0.1")
    wait_until(lambda: sent_bytes(host, "mlx5_0"), "traffic")
    summary = rdma(host, "resource show mlx5_1")[0]
    assert (summary["qp"], summary["pd"], summary["ctx"]) == (count, 1, 1)
    qps = rdma(host, "resource show qp link mlx5_1/1")
    assert len({qp["lqpn"] for qp in qps}) == count
    assert {(qp["type"], qp["pid"], qp["comm"]) for qp in qps} == {
        ("RC", server.pid, "ib_write_bw")}
    one = rdma(host, f"resource show qp link mlx5_1/1 lqpn {qps[7]['lqpn']}")
    assert [qp["rqpn"] for qp in one] == [qps[7]["rqpn"]]
    for kind in "cq", "mr", "pd", "ctx":
        assert {each["pid"] for each in rdma(host, f"resource show {kind} dev mlx5_1")} == {
            server.pid}


def test_ip_lists_the_ports_addresses_before_that_of_loopback(isolated_host):
    def addresses():
        [lo] = json.loads(isolated_host.run("ip -4 -json address show lo").stdout)
        return [(entry["local"], entry["label"]) for entry in lo["addr_info"]]

    assert addresses() == [("127.2.0.1", "lo"), ("127.0.0.1", "lo")]
    isolated_host.options += ["--devices", "2"]
    assert addresses() == [("127.2.0.1", "lo:mlx5_0p1"), ("127.2.1.1", "lo:mlx5_1p1"),
                           ("127.0.0.1", "lo")]
