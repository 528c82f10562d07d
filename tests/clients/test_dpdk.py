# SPDX-License-Identifier: BSD-2-Clause
"""Debian's testpmd with its mlx5 driver, on two adapters, in a network namespace of its own."""
import os
import re
import shlex

import pytest

from pytest_verbatim import wait_until

pytestmark = pytest.mark.slow

INTERFACES = ("ip link add eth0 address 02:00:00:00:00:a0 up type veth peer name eth1; "
              "ip link set eth1 up")
TESTPMD = ("stdbuf -oL dpdk-testpmd --no-huge -m 256 --no-shconf --no-telemetry -l 0,1 "
           "-a 7662:01:00.0{0} -a 7662:03:00.0{0} -- -i --no-mlockall "
           "--total-num-mbufs 8192 --rxq 2 --txq 2")
# What `start tx_first` sends from each port: a burst on each queue, all to UDP port 9.
FIRST = 2 * 32
TO_PORT = "flow create 0 ingress group {} pattern eth / ipv4 / udp dst is {} / end actions {} / end"


class Console:
    def __init__(self, host, driver_options):
        os.mkfifo(host.directory / "keyboard")
        self.keyboard = os.open(host.own(host.directory / "keyboard"), os.O_RDWR)
        host.stdin = host.directory / "keyboard"
        command = shlex.join(map(str, [host.executable, "run", "--fabric", host.fabric]))
        self.process = host.start_plain(
            ["unshare", "-rn", "sh", "-c", f"{INTERFACES}; exec {command} "
             f"--ucx-direct --devices 2 --netdev eth0,eth1 -- {TESTPMD.format(driver_options)}"],
            {"RUNTIME_DIRECTORY": str(host.directory)})
        self.prompts = 0
        self.await_prompt()

    def await_prompt(self):
        self.prompts += 1
        wait_until(lambda: self.process.status is not None
                   or self.process.stdout.count("testpmd> ") >= self.prompts, "testpmd")
        assert self.process.status is None, str(self.process)

    def say(self, line):
        os.write(self.keyboard, f"{line}\n".encode())
        self.await_prompt()
        return self.process.stdout.split("testpmd> ")[-2]

    def number(self, line, label):
        return int(re.search(rf"{label}: (\d+)", self.say(line))[1])

    def received(self, port, queue):
        return self.number(f"show port xstats {port}", f"rx_q{queue}_packets")

    def quit(self):
        os.write(self.keyboard, b"quit\n")
        self.process.wait()
        os.close(self.keyboard)


@pytest.fixture
def testpmd(host, request):
    console = Console(host, getattr(request, "param", ""))
    yield console
    console.quit()


@pytest.mark.parametrize("testpmd", ["", ",rx_vec_en=0", ",rxq_cqe_comp_en=0"], indirect=True)
def test_frames_circle_between_two_adapters(testpmd):
    assert "Port 0: 02:00:00:00:00:A0" in testpmd.process.stdout
    testpmd.say("start tx_first")
    for port in 0, 1:
        wait_until(lambda: testpmd.received(port, 0) + testpmd.received(port, 1) > 100_000,
                   "the frames")
    assert re.search(r"Accumulated.*RX-dropped: 0 .*TX-dropped: 0 ", testpmd.say("stop"), re.S)


@pytest.mark.parametrize("group", [0, 1])
@pytest.mark.parametrize("fate, queues", [("drop", [0, 0]), ("queue index 0", [FIRST, 0]),
                                          ("queue index 1", [0, FIRST])])
def test_a_rule_counts_and_decides(testpmd, group, fate, queues):
    rules = [TO_PORT.format(group, 9, f"count / {fate}"), TO_PORT.format(group, 10, "count / drop")]
    jump = "flow create 0 ingress pattern eth / end actions jump group 1 / end"
    for rule in rules + [jump] * group:
        assert "created" in testpmd.say(rule)
    testpmd.say("set fwd rxonly")
    testpmd.say("start tx_first")
    wait_until(lambda: testpmd.number("flow query 0 0 count", "hits") == FIRST, "the count")
    wait_until(lambda: [testpmd.received(0, queue) for queue in (0, 1)] == queues, "the frames")
    assert testpmd.number("flow query 0 1 count", "hits") == 0


def test_no_frame_passes_a_cable_that_is_pulled(host, testpmd):
    testpmd.say("set fwd rxonly")
    for state, arrived in ("down", 0), ("up", FIRST):
        host.command(f"link {state} mlx5_1/1")
        testpmd.say("start tx_first")
        wait_until(lambda: testpmd.received(0, 0) + testpmd.received(0, 1) == arrived, "frames")
        testpmd.say("stop")
