# SPDX-License-Identifier: BSD-2-Clause
"""Debian's infiniband-diags and opensm, unmodified, and what they do to traffic."""
import re
import signal

import pytest

from harness import SOURCE, free_port, wait_until
from test_cluster import LAUNCHERS, machine  # noqa: F401

# In a cluster of four: node1 to node4 have LIDs 1 to 4, the leaves 5 and 6, the spines 7 and 8.
FOUR = ["--hosts", "4"]
# The ib_send_lat of Debian 13 leaves its group by a device name that it has freed.
MULTICAST = "ib_send_bw -F -c UD -g -s 64 -n 100"


def fields(text):
    """Of lines such as "PortXmitData:....12" and "Base lid: 1"."""
    return dict(re.findall(r"(?m)^\s*([\w ]+?)(?::\.*|\.\.+) *(\S.*)$", text))


def switches_on(host, *lids):
    return re.findall(r'-> switch port .* "(.*)"', host.run(["ibtracert", *lids]).stdout)


def between(host, command, server="node4", client="node1", status=0):
    port = free_port()
    host.start_server(f"{command} -p {port}", port, options=f"--host {server}")
    return host.run(f"{command} -p {port} {server}", options=f"--host {client}", status=status)


@pytest.mark.parametrize("command, patterns", [
    ("ibstat", ["CA type: MT4123", "State: Active", "Rate: 200", "Base lid: 1", "SM lid: 1"]),
    ("iblinkinfo --line",
     [r'"\s+leaf2"\s+6\s+2\[  \] ==\( 4X\s+53.125 Gbps Active/  LinkUp\)==>.* 4\s+1\[.*node4']),
    ("ibtracert 1 4", [r'(?s)From ca .*"node1 mlx5_0".*"leaf1".*"spine.".*"leaf2".*To ca .*node4']),
    ("ibroute 5", ["0x0002 002 : .*'node2 mlx5_0'", "0x0005 000 ", "0x0008 004 ", "8 valid lids"]),
    ("dump_fts", [r"(?s)(8 valid lids dumped.*){4}"]),
    ("smpquery nodeinfo 7", [r"NodeType:\.+Switch", r"NumPorts:\.+2", r"VendorId:\.+0x0002c9"]),
    ("smpquery -D nodedesc 0,1,4,2,1", ["node3 mlx5_0"]),
    ("smpquery portinfo 3", [r"Lid:\.+3", r"LinkSpeedExtActive:\.+53.125", r"MtuCap:\.+4096"]),
    ("smpquery pkeys 3", ["0: 0xffff 0x0000", "128 pkeys"]),
    ("smpquery sl2vl 3", [r"\| 0\| 1\| 2\| 3\| 0\|"]),
    ("saquery", [r"(?s)(NodeRecord dump.*){8}", r"NodeDescription\.+spine2"]),
    ("saquery --src-to-dst 1:4", [r"dlid\.+4", r"mtu\.+0x85", r"rate\.+0x91"]),
    ("saquery -s", [r"IsSM ports\nPortInfoRecord dump:\s+EndPortLid\.+1\n"]),
    ("saquery LFTR 6", [r"LID\.+6", r"\s4\s+2\n"]),
    ("saquery -g", [r"MGID\.+ff12:401b:ffff::ffff:ffff", r"Mlid\.+0xC000"]),
    ("sminfo", ["sm lid 1 .* state 3 SMINFO_MASTER"]),
    ("ibaddr -G 0x0276620000030000", ["LID start 0x3 end 0x3"]),
    ("ibqueryerrors", ["8 nodes checked, 0 bad nodes found", "16 ports checked, 0 ports have"]),
])
def test_what_a_tool_prints(host, command, patterns):
    tool = host.run(command, options=FOUR)
    assert [each for each in patterns if not re.search(each, tool.stdout)] == []
    assert not tool.stderr


def test_a_lone_host_has_one_switch(host):
    found = host.run("ibnetdiscover -l", options="--devices 3").stdout
    assert sorted(re.findall(r'(?m)^(\w+).*"(.*)"', found)) == [
        *(("Ca", f"Verbatim mlx5_{number}") for number in range(3)), ("Switch", "Verbatim switch")]


@pytest.mark.parametrize("source", [
    ["--topology", SOURCE / "tests/cluster/topologies/discovered.net"],
    ["--topology", SOURCE / "tests/cluster/topologies/short.net"],
    ["--hosts", "70", "--devices", "2", "--ports", "2"]], ids=["discovered", "short", "generated"])
def test_ibnetdiscover_gives_the_topology_back(host, source):
    if source[0] == "--topology":
        source = ["--topology", host.take(source[1])]
    found = host.directory / "found.net"
    found.write_text(host.run("ibnetdiscover", options=source).stdout)
    assert (host.verbatim(["topology", "--topology", found]).stdout ==
            host.verbatim(["topology", *source]).stdout)


def test_perfquery_counts_a_job_on_each_port_of_its_path(host):
    host.options += FOUR
    between(host, "ib_write_bw -F -n 100 -s 65536")
    used = {"spine1": 7, "spine2": 8}[switches_on(host, 1, 4)[1]]

    def words(lid, port, direction):
        return int(fields(host.run(f"perfquery -x {lid} {port}").stdout)[f"Port{direction}Data"])

    path = [(1, 1, "Xmit"), (5, 1, "Rcv"), (5, used - 4, "Xmit"), (used, 1, "Rcv"),
            (used, 2, "Xmit"), (6, used - 4, "Rcv"), (6, 2, "Xmit"), (4, 1, "Rcv")]
    assert {words(*hop) for hop in path} == {100 * 65536 // 4}
    assert words(15 - used, 1, "Rcv") == words(2, 1, "Rcv") == 0
    host.run("perfquery -R 1 1")
    assert words(1, 1, "Xmit") == 0
    assert host.run("cat /sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data"
                    ).stdout == "0\n"


def test_ibqueryerrors_finds_the_lossy_cable(host):
    host.options += FOUR
    host.run("true")
    host.command("link set leaf2/2 loss=5%")
    between(host, "ibv_rc_pingpong -n 100 -s 8192")
    report = host.run("ibqueryerrors --switch -k", status=1).stdout
    assert re.findall(r'Errors for \w+ "(.*)"', report) == ["leaf2"]
    assert re.search(r"port 2: \[SymbolErrorCounter == (\d+)\] \[PortRcvErrors == \1\]", report)
    host.run("ibqueryerrors --switch")


def test_ibportstate_pulls_a_cable(host):
    host.options += FOUR
    watcher = host.start("stdbuf -oL ibv_asyncwatch", options="--host node3")
    wait_until(lambda: watcher.stdout, "the watcher")
    assert "Disabled" in host.run("ibportstate 6 1 disable").stdout
    assert re.search(r"node3/mlx5_0/1 +down", host.command("link").stdout)
    wait_until(lambda: "IBV_EVENT_PORT_ERR" in watcher.stdout, "the event")
    host.command("link up leaf2/1")
    host.command("link down leaf2/1")
    assert re.search(r"6 +1\[  \] ==\( +Down/ Polling", host.run("iblinkinfo").stdout)
    host.run("ibportstate 6 1 enable")
    assert fields(host.run("ibstat", options="--host node3").stdout)["State"] == "Active"


def test_ibping(host):
    host.options += FOUR
    host.start("ibping -S", options="--host node3")
    wait_until(lambda: "Pong from node3" in host.run("ibping -f -c 1 3", status=None).stdout or
               " 1 received" in host.processes[-1].stdout, "the server")
    assert "100 packets transmitted, 100 received" in host.run("ibping -f -c 100 3").stdout
    host.command("partition node3")
    assert " 0 received" in host.run("ibping -t 10 -f -c 1 3", status=None).stdout


def test_perftest_joins_a_multicast_group(host):
    host.options += FOUR
    between(host, MULTICAST)
    assert host.counters("node4")["port_rcv_packets"] >= 100
    assert host.run("saquery -g").stdout.count("MGID") == 1


def test_the_command_restarts_the_manager(host):
    host.options += FOUR
    host.run("true")
    assert host.command("sm").stdout == (
        "the built-in subnet manager runs on node1/mlx5_0/1, at LID 1\n")
    host.command("sm restart --renumber")
    lid = fields(host.run("ibstat", options="--host node2").stdout)["Base lid"]
    assert lid != "2" and re.search(f"node2/mlx5_0/1 .* {lid} ", host.command("link").stdout)
    assert "node2" in host.run(f"smpquery nodedesc {lid}").stdout
    assert host.run("cat /sys/class/infiniband/mlx5_0/ports/1/sm_lid"
                    ).stdout == f"{int(lid) - 1:#x}\n"
    assert "'start'" in host.command("sm start", status=2).stderr


def test_a_fabric_keeps_its_kind_of_manager(host):
    sleeper = host.start("stdbuf -oL ibv_asyncwatch")
    wait_until(lambda: sleeper.stdout, "the device")
    assert "in use with the built-in" in host.run("true", options="--sm external", status=2).stderr
    sleeper.kill()
    host.run("true", options="--sm external")
    assert fields(host.run("ibstat").stdout)["State"] == "Initializing"
    assert re.search(r"mlx5_0/1 +init", host.command("link").stdout)
    assert "no subnet manager runs" in host.command("sm").stdout
    assert "has an external" in host.run("true", options="--sm builtin", status=2).stderr
    assert "external" in host.command("sm restart", status=2).stderr


class OpenSM:
    def __init__(self, host, arguments="", on="node1"):
        self.directory = host.directory / f"opensm-{len(host.processes)}"
        host.start_plain(["mkdir", self.directory]).wait()
        self.process = host.start(f"opensm -d2 -s 0 -f {self.directory}/log {arguments}",
                                  {"OSM_CACHE_DIR": str(self.directory),
                                   "OSM_TMP_DIR": str(self.directory)}, f"--host {on}" * bool(on))

    @property
    def log(self):
        return "".join(file.read_text() for file in self.directory.glob("log"))

    def await_log(self, text="SUBNET UP", times=1):
        wait_until(lambda: self.log.count(text) >= times or self.process.status, text)
        assert self.log.count(text) >= times, self.log
        return self


@pytest.fixture
def unmanaged(host):
    host.options += [*FOUR, "--sm", "external"]
    return host


def test_opensm_brings_up_a_lone_host(host):
    host.options += ["--sm", "external"]
    assert fields(host.run("ibstat").stdout)["Base lid"] == "0"
    manager = OpenSM(host, on="").await_log()
    assert fields(host.run("ibstat").stdout)["State"] == "Active"
    wait_until(lambda: host.run("ibstat", options="--devices 2").stdout.count("Active") == 2,
               "the second adapter")
    assert "ERR" not in manager.log


def test_jobs_take_their_paths_and_groups_from_opensm(unmanaged):
    host = unmanaged
    manager = OpenSM(host).await_log()
    assert "state 3 SMINFO_MASTER" in host.run("sminfo", options="--host node3").stdout
    assert host.run("saquery", options="--host node3").stdout.count("NodeRecord dump") == 8
    host.start_server("rping -s -p 7174 -C 5 -V", 7174, options="--host node4")
    host.run("rping -c -a node4 -p 7174 -C 5 -V", options="--host node2")
    between(host, MULTICAST)
    receiver = host.start("stdbuf -oL mckey -m 239.1.2.3 -b 127.100.0.3 -C 3",
                          options="--host node3")
    wait_until(lambda: "receiving" in receiver.stdout, "the join")
    host.run("mckey -s -m 239.1.2.3 -b 127.100.0.2 -C 3", options="--host node2")
    assert "test complete" in receiver.wait().stdout
    assert "ERR" not in manager.log


def test_traffic_obeys_the_partitions_of_opensm(unmanaged):
    host = unmanaged
    partitions = host.directory / "partitions.conf"
    partitions.write_text("Default=0x7fff : ALL=limited, SELF=full;\n"
                          "Job=0x0001 : 0x0276620000020000=full, 0x0276620000040000=full;\n")
    OpenSM(host, f"-P {partitions}").await_log()
    assert "0x7fff 0x8001" in host.run("smpquery pkeys 2").stdout
    between(host, "ib_write_bw -F -n 10 --pkey_index 1", client="node2")
    assert "two limited members" in between(host, "ib_write_bw -F -n 10 -u 8", client="node2",
                                            status=1).stderr


def test_a_wrong_table_of_opensm_loses_packets(unmanaged):
    host = unmanaged
    first = OpenSM(host).await_log()
    lid = fields(host.run("ibstat", options="--host node4").stdout)["Base lid"]
    tables = host.run("dump_fts").stdout
    first.process.kill()
    wrong = host.directory / "wrong.dump"
    wrong.write_text(re.sub(r"(?s)(\(leaf2\):.*?\n0x0*%x) 002" % int(lid), r"\1 001", tables))
    OpenSM(host, f"-R file -U {wrong}").await_log("file tables configured").await_log()
    assert (f"forwarding table of switch leaf2 sends LID {lid} "
            in between(host, "ib_write_bw -F -n 10 -u 8", status=1).stderr)


def test_another_opensm_stands_by_and_takes_over(unmanaged):
    host = unmanaged
    first = OpenSM(host, "-p 5").await_log()
    configuration = host.directory / "opensm.conf"
    configuration.write_text("sminfo_polling_timeout 100\npolling_retry_number 2\n")
    second = OpenSM(host, f"-F {configuration}", on="node3").await_log("Entering STANDBY")
    first.process.popen.send_signal(signal.SIGKILL)
    second.await_log()
    assert "node3" in host.command("sm").stdout
    assert fields(host.run("ibstat").stdout)["SM lid"] == "3"


def test_opensm_leaves_the_subnet_to_the_built_in_manager(host):
    host.options += FOUR
    OpenSM(host, on="node2").await_log("Entering STANDBY")
    beside = OpenSM(host).process
    wait_until(lambda: "give --sm external" in beside.stderr, "the refusal")


@pytest.mark.parametrize("engine", ["minhop", "ftree"])
def test_an_mpi_job_survives_a_spine_under_opensm(machine, engine):  # noqa: F811
    host, names = machine, [f"node{number}" for number in range(1, 5)]
    host.options += [*FOUR, "--sm", "external"]
    program = host.compile("collectives.c", compiler="mpicc.mpich")
    launcher = LAUNCHERS["mpich"].format(verbatim=host.executable, hosts=",".join(names))
    manager = OpenSM(host, f"-R {engine}").await_log(f"{engine} tables configured").await_log()
    lost = switches_on(host, 1, 4)[1]
    host.command(["link", "set", *names, "rate=100Mb/s"])
    ranks = host.start(f"{launcher} -n 4 {program}")
    host.command("wait --traffic 1MiB --timeout 100")
    # So that the job meets the old tables.
    manager.process.popen.send_signal(signal.SIGSTOP)
    host.command(f"link down {lost}")
    wait_until(lambda: any(int(fields(host.run(f"perfquery {place}").stdout)["PortXmitDiscards"])
                           for place in ("5 3", "5 4")), "a packet for the lost spine")
    assert ranks.status is None
    manager.process.popen.send_signal(signal.SIGCONT)
    assert ranks.wait().stdout.count("correct") == 4
    assert "num:128" in manager.log and lost not in switches_on(host, 1, 4)
    assert manager.log.count(f"{engine} tables configured") >= 2
