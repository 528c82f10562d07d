# SPDX-License-Identifier: BSD-2-Clause
"""verbatim status and top, and the counter files."""
import os
import random
import re
import signal

import pytest

from clients import pingpong
from harness import free_port, listening, wait_until

PORT = "/sys/class/infiniband/mlx5_0/ports/1"


def status(host):
    return host.command("status").stdout


def await_finding(host, kind):
    found = []

    def look():
        found[:] = [each for each in host.status()["findings"] if each["kind"] == kind]
        return found

    wait_until(look, f"a finding of the kind {kind}", seconds=20)
    return found[0]


def misbehave(host, trouble, before=()):
    """Returns the process and the numbers of its two QPs."""
    process = host.start([*before, host.compile("misbehave.c", "-libverbs"), trouble])
    wait_until(lambda: "\n" in process.stdout or process.status is not None, "the trouble")
    assert process.status is None, str(process)
    return process, *map(int, process.stdout.split())


def endless_pingpong(host):
    port = free_port()
    command = f"ibv_rc_pingpong -e -n 2000000000 -p {port}"
    server = host.serve(command, listening(port))
    client = host.start(f"{command} 127.0.0.1")
    wait_until(lambda: host.counters()["port_rcv_packets"] > 100, "traffic")
    return server, client


def test_an_unused_fabric_is_empty(host):
    host.run("true")
    assert "0 processes" in status(host)
    assert host.status()["processes"] == host.status()["findings"] == []


def test_a_healthy_server_has_listeners_and_ids_and_no_findings(host):
    port = free_port()
    command = f"rping -a 127.0.0.1 -p {port}"
    server = host.start_server(f"{command} -s -P", port)
    host.run(f"{command} -c -C 1")
    client = host.start(f"{command} -c")
    host.command("wait --traffic 10KiB --timeout 100")
    found = host.status()
    address = f"127.0.0.1:{port}"
    assert found["listeners"] == [{"pid": server.pid, "host": None, "port_space": "tcp",
                                   "address": address, "port": port}]
    shown = {process["pid"]: process for process in found["processes"]}
    [active] = shown[client.pid]["cm_ids"]
    [passive] = [id for id in shown[server.pid]["cm_ids"] if id["state"] == "established"]
    assert active["state"] == "established" and active["peer"] == passive["address"] == address
    assert passive["peer"] == active["address"]
    assert active["qp_num"] in [qp["qp_num"] for qp in shown[client.pid]["qps"]]
    assert re.search(rf"Listeners\n  {address} +tcp +process {server.pid} ", status(host))
    client.kill()
    wait_until(lambda: len(host.status()["processes"][0]["cm_ids"]) == 1, "the server to notice")
    wait_until(lambda: len(host.status()["processes"][0]["qps"]) == 1, "it to clean up")
    assert host.status()["findings"] == []


def test_faults_are_listed_with_their_strikes(host):
    host.options += ["--fault", "delay:time=1us,nth=1", "--fault", "call:name=ibv_create_qp,nth=9",
                     "--fault", "port-down:after=1000s", "--fault", "drop:process=other"]
    misbehave(host, "write")
    host.command("inject rnr")
    assert [tuple(fault.values()) for fault in host.status()["processes"][0]["faults"]] == [
        ("delay:time=1us,nth=1", "over", 1, 1), ("call:name=ibv_create_qp,nth=9", "armed", 2, 0),
        ("port-down:after=1000s", "waiting", 0, 0), ("rnr", "armed", 0, 0)]
    assert re.search(r"\n  0 +2 +armed +call:name=ibv_create_qp,nth=9\n", status(host))
    host.command("inject clear")
    assert host.status()["processes"][0]["faults"] == []


@pytest.mark.parametrize("fault, trouble, kind, blamed", [
    ("drop", "rnr", "no-answer", True),
    ("drop:direction=in", "rnr", "no-answer", True),
    ("wc-error:status=general_err", "rnr", "qp-state", True),
    ("duplicate", "rnr", "rnr", False),
    ("drop", "failed", "qp-state", False),
])
def test_a_finding_names_the_fault_that_caused_it(host, fault, trouble, kind, blamed):
    host.options += ["--fault", fault]
    misbehave(host, trouble)
    finding = await_finding(host, kind)
    assert finding["fault"] == (fault if blamed else None)
    assert finding["text"].endswith(f"by the fault {fault}") == blamed


def test_objects_are_listed_with_their_state(host):
    process, a, b = misbehave(host, "nothing")
    found = host.status()
    [shown] = found["processes"]
    assert (shown["pid"], shown["name"], shown["state"]) == (process.pid, "misbehave", "running")
    assert [(qp["qp_num"], qp["type"], qp["state"], qp["peer_qp_num"], qp["peer_pid"])
            for qp in shown["qps"]] == [(a, "RC", "RTS", b, process.pid),
                                        (b, "RC", "RTS", a, process.pid)]
    assert [qp["send_cq"] for qp in shown["qps"]] == [cq["number"] for cq in shown["cqs"]]
    [region] = shown["regions"]
    assert (region["length"], region["access"]) == (4096, ["local_write", "remote_write"])
    assert found["findings"] == []
    assert re.search(rf"{a:#x} +RC +RTS +{b:#x} in {process.pid} ", status(host))


@pytest.mark.parametrize("trouble, kind, words", [
    ("rnr", "rnr", "for its peer to post a receive"),
    ("gone", "peer-gone", "QP 0xabcdef, which is gone"),
    ("not-ready", "peer-not-ready", "which is in INIT"),
    ("elsewhere", "peer-mismatch", "is connected to QP"),
    ("psn", "peer-mismatch", "rq_psn is 0x5"),
    ("no-path", "no-path", "its ah_attr does not lead"),
    ("failed", "qp-state", "is in ERR"),
    ("early-receive", "qp-state", "takes no message before RTR"),
    ("drained", "qp-state", "is in SQD"),
    ("overrun", "cq-overrun", "has overrun"),
    ("unsignaled", "send-queue-unsignaled", "full of 4 unsignaled requests"),
    ("unpolled", "send-queue-unpolled", "full of 4 finished requests"),
    ("unpolled", "cq-unpolled", "holds 4 completions that nobody polls"),
    ("not-armed", "cq-not-armed", "ibv_req_notify_cq"),
    ("late-arming", "cq-unpolled", "poll after arming"),
    ("event", "unacknowledged-events", "1 event to be acknowledged"),
])
def test_a_hang_is_explained(host, trouble, kind, words):
    if trouble == "drained":
        host.options += ["--model", "generic"]
    process, a, _ = misbehave(host, trouble)
    finding = await_finding(host, kind)
    assert words in finding["text"]
    assert finding["pid"] == process.pid and finding["qp_num"] in (a, None)


def test_a_request_that_is_lost_for_ever_has_no_answer(host):
    host.options += ["--fault", "drop"]
    _, a, b = misbehave(host, "rnr")
    finding = await_finding(host, "no-answer")
    assert finding["qp_num"] == a and f"to answer: QP {b:#x}" in finding["text"]


def test_a_stopped_process_is_read_without_ptrace_and_its_wait_grows(host):
    host.deny_process_vm = True
    process, a, _ = misbehave(host, "rnr")
    first = await_finding(host, "rnr")["seconds"]
    os.kill(process.pid, signal.SIGSTOP)
    await_finding(host, "stopped")
    assert await_finding(host, "rnr")["seconds"] > first + 0.2
    assert re.search(rf"QP {a:#x} has waited \d+\.\d s for its peer to post a", status(host))


def test_a_peer_is_seen_to_stop_and_to_die(host):
    server, client = endless_pingpong(host)
    os.kill(client.pid, signal.SIGSTOP)
    finding = await_finding(host, "peer-stopped")
    assert finding["pid"] == server.pid and f"process {client.pid}" in finding["text"]
    client.kill()
    assert client.pid not in [process["pid"] for process in host.status()["processes"]]


def test_thousands_of_objects_are_listed_and_freed_ones_are_not(host):
    misbehave(host, "many")
    [shown] = host.status()["processes"]
    assert [len(shown[kind]) for kind in ("qps", "cqs", "regions")] == [3002, 3002, 3001]
    assert len({qp["send_cq"] for qp in shown["qps"]}) == 3002


def test_objects_work_where_their_file_cannot_grow(host):
    misbehave(host, "many", ["prlimit", f"--fsize={6 << 20}"])
    [shown] = host.status()["processes"]
    assert shown["hidden_objects"] > 0
    assert "more objects are not shown" in status(host)


def test_a_damaged_store_does_not_harm_the_reader(host):
    process, _, _ = misbehave(host, "rnr")
    os.kill(process.pid, signal.SIGSTOP)
    [pool] = host.fabric.glob("pool-*")
    numbers = random.Random(1)
    with pool.open("r+b", buffering=0) as file:
        for _ in range(8):
            for _ in range(600):
                file.seek((numbers.randrange(1, 4) << 16) + numbers.randrange(64, 4096))
                file.write(numbers.randbytes(1))
            assert len(host.status()["processes"]) == 1
        file.truncate(70000)
        assert len(host.status()["processes"]) == 1
        file.truncate(0)
        assert host.status()["unreadable_processes"] == 1


def test_a_name_stays_text(host):
    name = os.fsdecode('a"\\\n\033[2J\u009b\u202eé'.encode() + b"\xff")
    misbehave(host, "nothing", ["bash", "-c", 'exec -a "$0" "$@"', name])
    assert host.status()["processes"][0]["name"] == name[:-1] + "\ufffd"
    top = host.verbatim(["top", "--fabric", host.fabric, "--count=1", "--interval=100ms"]).stdout
    for text in status(host), top, host.command("status --json").stdout:
        assert "é" in text and text.replace("\n", "").isprintable()
    assert r'(a"\\x0a\x1b[2J' in status(host)


def test_top_shows_the_rates_of_processes_and_qps(host):
    sides = endless_pingpong(host)
    text = host.verbatim(f"top --fabric {host.fabric} --interval 0.5 --count 2").stdout
    for side in sides:
        assert len(re.findall(rf"^ *{side.pid} running +[1-9].* ibv_rc_pingpong$", text, re.M)) == 2
        assert re.search(rf"^ *{side.pid} 0x\w+ +RC +RTS +[1-9]\S* +[1-9]", text, re.M)


@pytest.mark.parametrize("arguments, words", [
    ("top --interval soon", "give seconds"), ("top --interval nan", "give seconds"),
    ("top --interval 99ms", "give seconds"), ("top --interval 2h", "give seconds"),
    ("top --count 0", "1 or more"), ("top --count", "needs a value"),
    ("status --json=1", "takes no value"), ("top --json", "unknown option"),
])
def test_bad_options_are_refused(host, arguments, words):
    assert words in host.verbatim(arguments, status=2).stderr


def test_counter_files_follow_the_traffic(host):
    def read(command):
        return int(host.run(["sh", "-c", command]).stdout)

    assert read(f"cat {PORT}/counters/port_xmit_data") == 0
    pingpong(host, "ibv_rc_pingpong -s 1000", iterations=100)
    assert read(f"cat {PORT}/counters/port_xmit_data") == 2 * 100 * 1000 // 4
    assert read(f"cd {PORT}/counters; cat port_rcv_data") == 2 * 100 * 1000 // 4
    assert read(f"cat {host.fabric}/sysfs-*{PORT}/counters/port_rcv_packets") >= 200
    assert read(f"cat {PORT}/hw_counters/out_of_buffer") == 0
    misbehave(host, "rnr")
    wait_until(lambda: read(f"cat {PORT}/hw_counters/out_of_buffer"), "an RNR NAK", seconds=20)


def test_traffic_that_wakes_nobody_is_counted(host):
    misbehave(host, "write")
    wait_until(lambda: host.run(f"cat {PORT}/counters/port_xmit_data").stdout == "16\n",
               "the count", seconds=20)
