# SPDX-License-Identifier: BSD-2-Clause
"""--check on real programs, and what it tells of a program that is wrong."""
import re
import subprocess

import pytest

from clients import UCX_ON_DEVICE, fi_pingpong, pingpong, ucx_commands
from test_rdmacm import claimed
from harness import PROGRAMS, free_port, listening, wait_until


@pytest.fixture(autouse=True)
def checking(host):
    host.options += ["--check"]


@pytest.mark.parametrize("command", [
    "ibv_rc_pingpong -c", "ibv_rc_pingpong -c -e", "ibv_rc_pingpong -c -r 1 -s 20000",
    "ibv_rc_pingpong -c -N", "ibv_rc_pingpong -c -t", "ibv_rc_pingpong -c -j",
    "ibv_uc_pingpong -c", "ibv_ud_pingpong -c", "ibv_srq_pingpong -c",
])
def test_pingpong_programs_are_clean(host, command):
    pingpong(host, command)


def test_rping_is_clean(host):
    command = f"rping -V -C 200 -a 127.0.0.1 -p {free_port()}"
    for side in host.pair(f"{command} -s", f"{command} -c", claimed(host)):
        assert "verbatim:" not in side.stderr
    host.assert_traffic(messages=800)


@pytest.mark.parametrize("command", ["ibv_xsrq_pingpong", "ib_send_bw -F -b", "ib_read_bw -F",
                                     "ib_write_lat -F -s 1000"])
def test_others_have_no_error(host, command):
    port = free_port()
    command = f"{command} -n 100 -p {port}"
    host.pair(command, f"{command} 127.0.0.1", listening(port))
    host.assert_traffic(messages=100)


@pytest.mark.parametrize("transport, options", [("rc_v", []), ("rc_x", ["--ucx-direct"])])
def test_ucx_has_no_false_error(host, transport, options):
    """It has two true ones. Release 1.18 deregisters the receive buffers of its UD QP before it
    destroys that. And uct_ud_ep_window_release_inline() frees the buffer of an unsignaled datagram
    when the peer acknowledges it, so at times that is reused before any completion."""
    true_error = (r"region in use: QP \w+ RECV .*, like \d+ more, .*\(uct_ib_dereg_mr\)|"
                  r"send buffer changed: QP \w+ SEND .* its \d{2,3} bytes .* a later request's ")
    host.options += options
    env = {**UCX_ON_DEVICE, "UCX_TLS": transport}
    server, client, ready = ucx_commands(host, "ucx_perftest", "-t tag_bw -s 5000 -n 200")
    for side in [host.serve(server, ready, env), host.start(client, env)]:
        errors = re.findall("check: error: (.*)", side.wait(None).stderr)
        assert side.status == (66 if errors else 0)
        assert all(re.match(true_error, error) for error in errors)
    host.assert_traffic(messages=200)


def test_libfabric_has_no_error(host):
    fi_pingpong(host, "msg")


def test_rsockets_are_clean(host):
    command = "rstream -T v -S 5000 -C 50 -I 4"
    for side in host.pair(f"{command} -b 127.0.0.1", f"{command} -s 127.0.0.1", claimed(host)):
        assert "verbatim:" not in side.stderr


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O0 -no-pie"])
def test_a_finding_leads_to_its_line_and_the_program_ends_as_usual(host, flags):
    program = host.compile("misbehave.c", f"{flags} -libverbs")
    process = host.run([program, "change"], status=66)
    [line] = [line for line in process.stderr.splitlines() if "check: error" in line]
    assert "WRITE wr_id 42" in line
    source = (PROGRAMS / "misbehave.c").read_text().splitlines()
    number = next(n for n, text in enumerate(source, 1) if "the call site" in text)
    places = subprocess.run(["addr2line", "-i", "-e", program,
                             *re.findall(r"misbehave\+(0x\w+)", line)],
                            capture_output=True, text=True, check=True).stdout
    assert re.search(rf"misbehave.c:{number}\b", places)
    assert "check: 3 errors" in process.stderr
    assert process.stdout == "the exit handler ran"


def test_a_destruction_that_waits_for_an_event_is_reported(host):
    process = host.start([host.compile("misbehave.c", "-libverbs"), "event"])
    wait_until(lambda: "must be acknowledged" in process.stderr, "the warning", seconds=20)
    assert process.status is None
