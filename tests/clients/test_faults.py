# SPDX-License-Identifier: BSD-2-Clause
"""Real programs under faults; verbatim inject and verbatim faults; and bad faults."""
import os
import re
import signal

import pytest

from clients import perftest, pingpong
from harness import SOURCE, free_port, listening, wait_until
from test_rdmacm import pair

BAD_NETWORK = ["--fault", "drop:rate=2%", "--fault", "duplicate:rate=2%",
               "--fault", "reorder:rate=2%"]


def test_pingpong_on_a_bad_network(host):
    host.options += BAD_NETWORK
    pingpong(host, "ibv_rc_pingpong -c -e", iterations=500)
    assert host.counters()["duplicate_request"] > 10


def test_rping_on_a_bad_network(host):
    host.options += BAD_NETWORK
    options = "-a 127.0.0.1 -V -v -C 100 -S 5000"
    _, client = pair(host, f"rping -s {options}", f"rping -c {options}")
    assert client.stdout.count("ping data") == 100 and "mismatch" not in client.stderr
    assert host.counters()["duplicate_request"] > 0


@pytest.mark.parametrize("program", ["ib_write_bw", "ib_read_bw"])
def test_a_stream_on_a_bad_network(host, program):
    host.options += BAD_NETWORK
    perftest(host, program)


def test_the_seed_decides_what_is_struck(host):
    def struck(seed):
        host.options = ["--fault", "drop:rate=10%,opcode=send", "--seed", seed, "--explain"]
        port = free_port()
        command = f"ibv_rc_pingpong -e -n 100 -p {port}"
        sides = host.pair(command, f"{command} 127.0.0.1", listening(port))
        return [re.findall(r"strikes packet (\d+) of QP \w+ \[", side.stderr) for side in sides]

    first = struck("5")
    assert all(first) and first == struck("5") != struck("6")


def start_endless_pair(host):
    """A server and a client that would go on for ever."""
    port = free_port()
    command = f"ibv_rc_pingpong -e -n 2000000000 -p {port}"
    sides = host.serve(command, listening(port)), host.start(f"{command} 127.0.0.1")
    await_count(host, "port_xmit_packets")
    return sides


@pytest.fixture
def running(host):
    return start_endless_pair(host)


def await_count(host, counter, more=10):
    before = host.counters()[counter]
    wait_until(lambda: host.counters()[counter] >= before + more, counter)


def inject(host, *faults, status=0):
    return host.verbatim(["inject", "--fabric", host.fabric, *faults], status=status)


def test_inject_into_one_process(host, running):
    server, client = running
    said = inject(host, f"wc-error:status=rem_access_err,process={client.pid}").stdout
    assert said == f"process {client.pid} (ibv_rc_pingpong)\n"
    assert "remote access error" in client.wait(1).stderr
    assert "by the requester's fault wc-error" in server.wait(1).stderr


def test_a_program_that_a_fault_ends_at_once_is_still_reported(host):
    host.environment["LD_PRELOAD"] = str(host.compile("slow_send.c", "-shared -fPIC"))
    sides = start_endless_pair(host)
    del host.environment["LD_PRELOAD"]
    said = inject(host, f"wc-error:status=rem_access_err,process={sides[1].pid}").stdout
    assert said == f"process {sides[1].pid} (ibv_rc_pingpong)\n"
    assert "remote access error" in sides[1].wait(1).stderr


def test_inject_and_clear(host, running):
    assert len(inject(host, "drop:rate=10%", "rnr:rate=10%").stdout.splitlines()) == 2
    await_count(host, "duplicate_request")
    await_count(host, "rnr_nak_retry_err")
    inject(host, "rnr")
    inject(host, "clear")
    await_count(host, "port_xmit_bytes", 4096 * 100)
    before = host.counters()["rnr_nak_retry_err"]
    await_count(host, "port_xmit_bytes", 4096 * 100)
    assert host.counters()["rnr_nak_retry_err"] == before
    assert [side.status for side in running] == [None, None]


@pytest.mark.parametrize("fault, side, said", [
    ("drop", 1, "retry counter exceeded: on purpose, by the fault drop"),
    ("drop:direction=in", 0, "retry counter exceeded: on purpose, by the peer's fault drop"),
    ("port-down", 1, "retry counter exceeded: on purpose, by the fault port-down"),
    ("port-down", 0, "retry counter exceeded: on purpose, by the peer's fault port-down"),
    ("device-fatal", 1, "the device has died, and flushes all work: on purpose, by the fault"),
])
def test_a_completion_names_the_fault_that_caused_it(host, fault, side, said):
    port = free_port()
    command = f"ib_write_bw -F -D 1000 -u 12 -s 4096 -p {port}"
    sides = host.start_server(command, port), host.start(f"{command} 127.0.0.1")
    host.command("wait --traffic 1MiB --timeout 100")
    inject(host, f"{fault}{',' if ':' in fault else ':'}process={sides[side].pid}")
    assert said in sides[1].wait(1).stderr


def unstruck(process):
    return re.findall(r"the fault (\S+) never struck in (this|any) process", process.stderr)


@pytest.mark.parametrize("fault, command, scope", [
    ("call:name=ibv_reg_mr", "ibv_devinfo", "this"),
    ("port-down:after=1000s", "ibv_devinfo", "this"),
    ("memlock:limit=1GiB", "sh -c 'ibv_devinfo; true'", "this"),
    ("drop:process=ibv_devnifo", "ibv_devinfo", "any"),
    ("drop:process=ibv_devnifo", "sh -c 'ibv_devinfo; true'", "any"),
    ("drop", "true", "any"),
    ("port-down", "ibv_devinfo", None),
    ("call:name=ibv_query_port", "sh -c 'ibv_devinfo; ibv_devices'", None),
])
def test_a_fault_that_never_struck_is_reported_once(host, fault, command, scope):
    host.options += ["--fault", fault]
    assert unstruck(host.run(command)) == ([(fault, scope)] if scope else [])


def test_so_is_one_that_is_cleared_unstruck(host, running):
    inject(host, "cm-reject")
    inject(host, "clear")
    assert [unstruck(side) for side in running] == 2 * [[("cm-reject", "this")]]


def test_instance_picks_one_of_several_processes(host):
    host.options += ["--fault", "call:name=ibv_get_device_list,process=ibv_devices,instance=2"]
    script = "ibv_devinfo >&2; for i in 1 2 3; do ibv_devices >&2; echo $?; done"
    for _ in range(2):
        assert host.run(["sh", "-c", script]).stdout.split() == ["0", "1", "0"]
    assert len(list(host.fabric.glob("journal-*"))) == 1


def test_inject_an_outage(host):
    watch = host.start("stdbuf -oL ibv_asyncwatch")
    wait_until(lambda: "async event FD" in watch.stdout, "the device to open")
    inject(host, "port-down:for=1us")
    inject(host, "device-fatal:after=10ms")
    wait_until(lambda: "FATAL" in watch.stdout, "the events")
    assert re.findall(r"IBV_EVENT_(\w+)", watch.stdout) == ["PORT_ERR", "PORT_ACTIVE",
                                                            "DEVICE_FATAL"]
    assert host.counters()["link_downed"] == 1


def test_a_stopped_process_gets_the_fault_when_it_goes_on(host, running):
    _, client = running
    os.kill(client.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, client.pid, os.WSTOPPED)
    said = inject(host, f"wc-error:status=general_err,process={client.pid}").stdout
    assert f"process {client.pid} is stopped" in said
    os.kill(client.pid, signal.SIGCONT)
    assert "general error" in client.wait(1).stderr


def test_faults_that_are_over_make_room(host, running):
    lapsing = [f"drop:rate=0,for={time}us" for time in range(1, 33)]
    inject(host, *lapsing)
    inject(host, *32 * ["drop:rate=0"])
    assert [fault for fault, _ in unstruck(running[1])] == lapsing


def test_inject_that_reaches_nobody(host, running):
    assert "names none" in inject(host, "drop:process=other", status=1).stderr
    assert "at most 32" in inject(host, *33 * ["drop:rate=0"], status=1).stderr
    for side in running:
        side.kill()
    assert "no program has the device open" in inject(host, "drop", status=1).stderr


@pytest.mark.parametrize("fault", [
    "DROP:Rate=0.02", " drop : rate = 2 % , nth=0x10 , ", "drop:rate=1e-3", "drop;duplicate",
    "delay:time=1.5 MS", "delay:time=200\u00b5s", "port_down:after=0,for=500ms",
    "delay:time=200\u03bcs", "port-down:after=2 seconds", "memlock:limit=0x1000",
    "wc-error:status=10", "call:name=rdma_connect,errno=ENOTCONN",
    "memlock:limit=8M", "memlock:limit=8 mib", "memlock:limit=65536",
    "wc-error:status=IBV_WC_REM_ACCESS_ERR,opcode=IBV_WR_RDMA_WRITE+read,transport=IBV_QPT_RC",
    "call:name=IBV_RESIZE_CQ,errno=enomem", "call:name=ibv_reg_mr_iova2,errno=-12",
    "call:name=mlx5dv_devx_create_event_channel", "call:name=rdma_*,count=all",
])
def test_the_usual_spellings(host, fault):
    host.options += ["--fault", fault]
    assert all("never struck" in line for line in host.run("true").stderr.splitlines())


@pytest.mark.parametrize("fault, said", [
    ("dorp", "drop, duplicate, reorder"), ("", "drop, duplicate"), ("drop;x", "no fault 'x'"),
    ("drop:rat=2%", "rate, nth, count"), ("drop:status=general_err", "no key 'status'"),
    ("drop:rate", "rate=RATE"), ("drop:rate=2", "2% or 0.02"), ("drop:rate=101%", "0% to 100%"),
    ("drop:rate=-1%", "0% to 100%"), ("drop:rate=1%,rate=2%", "twice"),
    ("drop:nth=0", "the first is 1"), ("drop:nth=99999999999999999999", "whole number"),
    ("drop:opcode=recv", "send, write, read"), ("drop:qp=0x1000000", "QP's number"),
    ("delay:time=200", "ns, us, ms, s"), ("delay:time=200uz", "ns, us, ms, s"),
    ("delay:time=99999999999999999999s", "such as 200us"),
    ("memlock", "needs a limit"), ("memlock:limit=8MiX", "KiB, MiB"),
    ("wc-error", "needs a status"), ("wc-error:status=success", "rem_access_err"),
    ("wc-error:status=0", "rem_access_err"), ("wc-error:status=99", "rem_access_err"),
    ("wc-error:status=rem_op_err,opcode=recv", "loc_len_err or loc_prot_err"),
    ("call:name=ibv_reg_mrr", "the nearest is ibv_reg_mr,"),
    ("call:name=ibv_post_send", "wc-error"), ("call:name=ibv_reg_mr,errno=ENOMEN", "ENOMEM"),
    ("drop:process=" + 300 * "x", "at most 255"),
])
def test_a_bad_fault_is_refused_before_the_program_starts(host, fault, said):
    for arguments in ["run", "--fault", fault, "echo", "ran"], ["inject", fault]:
        refusal = host.verbatim(arguments, status=2)
        (line,) = refusal.stderr.splitlines()
        assert said in line and refusal.stdout == ""


def test_the_list_and_the_manual(host):
    listed = host.verbatim("faults").stdout
    manual = (SOURCE / "docs/faults.md").read_text()
    examples = dict(re.findall(r"^  ([a-z-]+) +(\1:\S+)$", listed, re.M))
    keys = re.findall(r"^  (\w+)=", listed, re.M)
    assert len(examples) == 12 and len(keys) == 17
    assert [name for name in [*examples, *keys] if f"`{name}" not in manual] == []
    assert max(map(len, listed.splitlines())) <= 80
    host.verbatim(["env", "--fabric", host.fabric, "--fault", ";".join(examples.values())])


def test_every_control_call_is_listed(host):
    """What is left out is the data path, and calls that ask nothing of the device or are void."""
    left_out = (r".*_(post|wr|memcpy)_.*|.*poll.*|ibv_(bind_mw|req_notify_cq|unimport_\w+)|"
                r"ibv_get_(async_event|cq_event|srq_num)|ibv_query_rt_values_ex|.*qp_ex_from.*|"
                r"ibv_(qp_to_qp_ex|export_buf_dmabuf_fd)|"
                r"rdma_(ack_cm_event|destroy_(ep|qp|srq|event_channel))|"
                r"mlx5dv_(free_var|pp_free|dr_domain_allow_duplicate_rules)|"
                r"mlx5dv_(mkey_check|devx_(free_uar|get_async_cmd_comp|destroy_\w+))")
    definition = r"(?:ibv|rdma|mlx5dv)_\w+(?=\)?\([^;{}]*\n\{\n\tVB_CALL\(\))"
    named = set()
    for directory in "verbs", "rdmacm", "mlx5":
        for source in (SOURCE / "src" / directory).glob("*.c"):
            text = source.read_text()
            named.update(re.findall(r'VB_CALL_NAMED\("_?(\w+)"', text))
            named.update(re.findall(definition, text))
    listed = set(re.findall(r"\w+", host.verbatim("faults").stdout.split("Calls:")[1]))
    assert "ibv_resize_cq" in named
    assert sorted(name for name in named - listed
                  if re.match("ibv|rdma|mlx5dv", name) and not re.fullmatch(left_out, name)) == []
