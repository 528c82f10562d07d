# SPDX-License-Identifier: BSD-2-Clause
"""Debian's Ceph, MPICH, Gloo and node exporter, for `make test-slow`."""
import json
import os
import random
import re
import shutil
import urllib.request
import uuid

import pytest

from clients import pingpong
from harness import free_port, wait_until
from test_cluster import LAUNCHERS, machine  # noqa: F401 (a fixture)

pytestmark = pytest.mark.slow

CEPH_OPTIONS = {
    "mon host": "[v2:127.0.0.1:3300]", "public addr": "127.0.0.1", "ms bind msgr1": "false",
    **{f"auth {role} required": "none" for role in ("cluster", "service", "client")},
    "mon data avail crit": 0, "osd objectstore": "memstore", "osd crush chooseleaf type": 0,
    "osd class update on start": "false", "osd pool default size": 2,
    "osd pool default min size": 1, "osd pool default pg autoscale mode": "off",
    # So that a lost OSD is noticed in seconds.
    "osd heartbeat interval": 1, "osd heartbeat grace": 5, "mon osd min down reporters": 1,
    "mon osd reporter subtree level": "osd", "mon osd adjust heartbeat grace": "false",
    "ms type": "async+rdma", "ms async op threads": 1, "ms async rdma device name": "mlx5_0",
    "ms async rdma buffer size": 32768, "ms async rdma send buffers": 256,
    "ms async rdma receive buffers": 2048, "ms async rdma receive queue len": 512,
}


class Ceph:
    """The monitor and the tools are on node1, and OSD N on the next hosts. The daemons start as
    root and change to their own user, as Debian's units have them do."""

    def __init__(self, host):
        self.host, self.state, fsid = host, host.directory / "ceph", uuid.uuid4()
        host.become_root()
        host.directory.chmod(0o755)
        host.options += ["--share", "ceph", "--hosts", 4]
        host.environment["CEPH_CONF"] = str(host.directory / "ceph.conf")
        options = {**CEPH_OPTIONS, "fsid": fsid, "run dir": self.state, "crash dir": self.state,
                   "log file": self.state / "$name.log", "mon cluster log file": self.state / "log",
                   "mon data": self.state / "mon", "osd data": self.state / "osd$id"}
        (host.directory / "ceph.conf").write_text(
            "[global]\n" + "".join(f"{name} = {value}\n" for name, value in options.items()))
        self.make_directory("")
        host.run(f"monmaptool --create --addv a {options['mon host']} --fsid {fsid} monmap")
        host.run(self.daemon("ceph-mon -i a --mkfs --monmap monmap"))
        self.daemons = [host.start_server(self.daemon("ceph-mon -i a -f"), 3300)]

    def make_directory(self, name):
        (self.state / name).mkdir()
        shutil.chown(self.state / name, "ceph", "ceph")

    @staticmethod
    def daemon(command):
        return f"{command} --setuser ceph --setgroup ceph"

    def add_osd(self, number):
        name = uuid.uuid4()
        self.make_directory(f"osd{number}")
        self.host.run(f"ceph osd new {name} {number}")
        self.host.run(self.daemon(f"ceph-osd -i {number} --mkfs --osd-uuid {name} --no-mon-config"))
        self.daemons.append(self.host.start(self.daemon(f"ceph-osd -i {number} -f"),
                                            options=f"--host node{number + 2}"))

    def await_up(self, count):
        def are_up():
            assert [daemon.status for daemon in self.daemons] == len(self.daemons) * [None]
            return json.loads(self.host.run("ceph osd stat -f json").stdout)["num_up_osds"] == count
        wait_until(are_up, f"{count} OSDs to be up")


def test_ceph_as_its_own_user_keeps_its_data_through_a_pulled_cable(isolated_host):
    assert os.geteuid() == 0, "only root can start a daemon as another user"
    host, ceph, objects = isolated_host, Ceph(isolated_host), {}

    def put(count):
        for name in map(str, range(len(objects), len(objects) + count)):
            objects[name] = random.Random(name).randbytes(1 << 20)
            (host.directory / "object").write_bytes(objects[name])
            host.run(f"rados -p data put {name} object")

    def check_all():
        for name, data in objects.items():
            host.run(f"rados -p data get {name} object")
            assert (host.directory / "object").read_bytes() == data

    for number in range(3):
        ceph.add_osd(number)
    ceph.await_up(3)
    for daemon in ceph.daemons:
        assert os.stat(f"/proc/{daemon.pid}/task").st_uid != 0
    host.run("ceph osd pool create data 8")
    put(6)
    host.command("counters node3 --min port_rcv_bytes=1MiB")

    writer = host.start("rados -p data bench 5 write -b 65536 -t 4 --max-objects 2000 --no-cleanup")
    host.command("wait --traffic 5MiB --timeout 100")
    host.command("link down node3")
    ceph.await_up(2)
    put(6)
    check_all()
    writer.wait()

    host.command("heal")
    ceph.await_up(3)
    put(6)
    check_all()
    host.run("rados -p data bench 100 seq -t 4")  # which compares what it reads
    host.command("counters node3 --min req_cqe_error=1")


def test_mpich_goes_on_without_a_spine(machine):  # noqa: F811
    host, names = machine, [f"node{number}" for number in range(1, 5)]
    host.options += ["--hosts", 4]
    program = host.compile("collectives.c", compiler="mpicc.mpich")
    launcher = LAUNCHERS["mpich"].format(verbatim=host.executable, hosts=",".join(names))
    host.run("true")
    host.command(["link", "set", *names, "rate=100Mb/s"])
    ranks = host.start(f"{launcher} -n 4 {program}")
    host.command("wait --traffic 1MiB --timeout 100")
    host.command("link down spine1")
    assert ranks.status is None
    assert ranks.wait().stdout.count("correct") == 4


def test_gloo(isolated_host):
    host = isolated_host
    host.options += ["--hosts", 4]
    program = host.compile("gloo_allreduce.cc", "-lgloo -libverbs -pthread", compiler="c++")
    host.start_plain("mkdir store").wait()
    ranks = [host.start([program, rank, 4, "store"], options=f"--host node{rank + 1}")
             for rank in range(4)]
    for rank, process in enumerate(ranks):
        assert process.wait().stdout == f"rank {rank}: correct\n"
        host.command(f"counters node{rank + 1} --min bytes=10MiB")


@pytest.fixture(scope="session")
def exporter(pytestconfig):
    return os.path.join(pytestconfig.getoption("--build"), "node-exporter",
                        "usr/bin/prometheus-node-exporter")


def test_the_node_exporter_reports_real_traffic(host, exporter):
    port = free_port()
    files = host.start_plain([host.executable, "sysfs", "--fabric", host.fabric, "sys"])
    wait_until(lambda: files.stdout, "the files")
    host.start_plain([host.take(exporter), "--path.sysfs=sys",
                      f"--web.listen-address=127.0.0.1:{port}"])
    host.command(f"wait --listen {port}")

    def sent():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        text = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
        return float(re.search(r'^node_infiniband_port_data_transmitted_bytes_total'
                               r'{device="mlx5_0",port="1"} (.*)', text, re.M)[1])

    assert sent() == 0
    pingpong(host, "ibv_rc_pingpong -s 4096")
    wait_until(lambda: sent() == 2 * 200 * 4096, "the traffic to show")
