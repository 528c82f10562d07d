# SPDX-License-Identifier: BSD-2-Clause
"""--capture, as tshark reads it."""
import struct
import subprocess
import zlib

import pytest

from clients import pingpong
from harness import free_port, listening, wait_until
from test_rdmacm import pair

RC = {*range(0x00, 0x15), 0x16, 0x17, 0x1d}
UC = set(range(0x20, 0x2c))
UD = {0x64, 0x65}
ACK = 0x11


def dissect(file, *fields):
    """A tuple for each packet. Fails if the file is damaged, or a packet is malformed."""
    options = [f"-e{field}" for field in ("_ws.malformed", *fields)]
    # That dissector claims every SEND that is too short for its header, and then blames it.
    tshark = subprocess.run(["tshark", "-n", "--disable-protocol", "rpcordma", "-r", file,
                             "-Tfields", *options], text=True, capture_output=True)
    assert tshark.returncode == 0, tshark.stderr
    rows = [line.split("\t") for line in tshark.stdout.splitlines()]
    assert [(number, row) for number, row in enumerate(rows, 1) if row[0]] == []
    return [tuple(row[1:]) for row in rows]


def frames(file):
    """The packets' bytes, for the checks that need no dissector."""
    data, offset = file.read_bytes(), 0
    while offset < len(data):
        kind, length = struct.unpack_from("II", data, offset)
        assert struct.unpack_from("I", data, offset + length - 4) == (length,)
        if kind == 6:
            yield data[offset + 28:][:struct.unpack_from("I", data, offset + 20)[0]]
        offset += length


def icrc_is_right(frame):
    masked = bytearray(frame[14:-4])
    for variant in 1, 8, 10, 11, 26, 27, 32:  # TOS, TTL, both checksums, and a byte of the BTH
        masked[variant] = 0xff
    return zlib.crc32(b"\xff" * 8 + masked) == int.from_bytes(frame[-4:], "little")


@pytest.fixture
def every_opcode(host):
    host.options += ["--quiet", "--model", "generic"]  # which has flush and atomic write
    return host.compile("every_opcode.c", "-libverbs")


@pytest.fixture
def file(host):
    host.options += ["--capture", "trace.pcapng"]
    return host.directory / "trace.pcapng"


@pytest.mark.parametrize("link_layer", ["infiniband", "ethernet"])
def test_every_opcode(host, every_opcode, file, link_layer):
    host.options += ["--link-layer", link_layer]
    assert host.run([every_opcode]).stderr == ""
    packets = dissect(file, "infiniband.bth.opcode", "infiniband.aeth.syndrome", "udp.dstport")
    assert {int(opcode) for opcode, _, _ in packets} == RC | UC | UD
    assert {int(syndrome) for _, syndrome, _ in packets if syndrome} == {0x1f, 0x20, 0x62}
    assert {port for _, _, port in packets} == {"4791"}
    assert all(map(icrc_is_right, frames(file)))


def test_a_message_is_cut_at_the_path_mtu(host):
    host.options += ["--capture", "%p.pcapng"]
    pingpong(host, "ibv_rc_pingpong -e -s 70000 -m 2048", iterations=2)
    for process in host.processes[:2]:
        packets = dissect(host.directory / f"{process.pid}.pcapng", "infiniband.bth.opcode",
                          "infiniband.bth.psn", "udp.length", "frame.packet_flags_direction")
        for direction in 1, 2:
            sends = [tuple(map(int, packet[:3])) for packet in packets
                     if int(packet[3], 0) == direction and int(packet[0]) != ACK]
            message = [(0, 2072)] + 33 * [(1, 2072)] + [(2, 70000 % 2048 + 24)]
            assert [(opcode, length) for opcode, _, length in sends] == 2 * message
            assert [(psn - sends[0][1]) % 2**24 for _, psn, _ in sends] == list(range(70))


def test_connection_set_up_and_one_sided_operations(host):
    host.options += ["--capture", "%p.pcapng"]
    options = "-a 127.0.0.1 -V -C 5"
    server, _ = pair(host, f"rping -s {options}", f"rping -c {options}")
    packets = dissect(host.directory / f"{server.pid}.pcapng", "_ws.col.Info")
    infos = [info for info, in packets]
    for message in "ConnectRequest", "ConnectReply", "ReadyToUse", "DisconnectRequest":
        assert any(message in info for info in infos), infos
    for operation in "RDMA Read Request", "RDMA Write Only":
        assert sum(operation in info for info in infos) == 5, infos
    assert host.counters()["direct_operations"] == 0


def test_a_target_sees_the_writes_of_a_peer_that_does_not_capture(host, file):
    port = free_port()
    command = f"ib_read_lat -F -n 20 -p {port}"
    server = host.serve(command, listening(port))
    host.options = []
    host.run(f"{command} 127.0.0.1")
    server.wait()
    assert dissect(file, "infiniband.bth.opcode").count(("12",)) == 20


def test_xrc(host):
    host.options += ["--capture", "%p.pcapng"]
    pingpong(host, "ibv_xsrq_pingpong -e", iterations=3)
    opcodes = dissect(host.directory / f"{host.processes[0].pid}.pcapng", "infiniband.bth.opcode")
    assert {int(opcode) for opcode, in opcodes} == {0xa0, 0xa1, 0xa2, 0xb1}


def test_a_percent_sign_in_the_name_is_no_process_id(host):
    program = host.compile("misbehave.c", "-libverbs")
    host.options += ["--capture", "100%%p"]
    file = host.directory / "100%p"
    host.run(["sh", "-c", '"$0" change && "$0" change', program])
    of_two = file.read_bytes().count(b" of misbehave (")
    host.run([program, "change"])
    assert (of_two, file.read_bytes().count(b" of misbehave (")) == (2, 1)


def test_a_dropped_packet_is_marked(host, every_opcode, file):
    host.options += ["--fault", "drop:nth=1"]
    host.run([every_opcode])
    first, second = dissect(file, "frame.comment", "infiniband.bth.psn")[:2]
    assert (first, second) == (("dropped by a fault", "0"), ("", "0"))


@pytest.mark.parametrize("grown_to", [1, 300_000, 1_000_000])
def test_a_killed_process_leaves_a_whole_file(host, file, grown_to):
    port = free_port()
    command = f"ibv_rc_pingpong -e -n 100000000 -s 65536 -m 4096 -p {port}"
    server = host.serve(command, listening(port))
    host.options = []
    host.start(f"{command} 127.0.0.1")
    wait_until(lambda: file.stat().st_size > 100_000 + grown_to, "the capture to grow")
    server.kill()
    assert len(dissect(file, "infiniband.bth.opcode")) > 10


def test_the_snap_length(host, every_opcode, file):
    host.options += ["--capture-snap", "100"]
    host.run([every_opcode])
    lengths = [tuple(map(int, row)) for row in dissect(file, "frame.len", "frame.cap_len")]
    assert max(lengths)[0] > 2500 and all(kept == min(whole, 100) for whole, kept in lengths)


def test_the_size_limit(host, every_opcode, file):
    host.options += ["--capture-limit", "16k"]
    (line,) = host.run([every_opcode]).stderr.splitlines()
    assert "--capture-limit" in line
    assert 14_000 < file.stat().st_size <= 16384 and list(frames(file))


def test_the_limit_on_file_sizes_does_not_kill(host, file):
    port = free_port()
    command = f"ibv_rc_pingpong -e -n 10 -s 1000000 -p {port}"
    server = host.serve(f"prlimit --fsize=16000000 {command}", listening(port))
    host.options = []
    host.run(f"{command} 127.0.0.1")
    (line,) = server.wait().stderr.splitlines()
    assert "ulimit -f" in line and list(frames(file))


@pytest.mark.parametrize("command", ["run", "env"])
@pytest.mark.parametrize("options, cause", [
    ("missing/trace", "No such file"), ("missing/%p", "No such file"), (".", "Is a directory"),
    ("dangling", "No such file"), ("read-only/trace", "Not a directory"),
    ("read-only", "Permission denied"), ("/etc/%p", "Permission denied"), ("x" * 300, "too long"),
    ("/dev/full", "no regular file"), ("fifo", "no regular file"),
    ("trace --capture-limit 100", "size limit"),
], ids=lambda value: value[:20])
def test_a_capture_that_cannot_be_written(host, command, options, cause):
    host.start_plain(["sh", "-ec", "ln -s missing/trace dangling; mkfifo fifo; "
                      "touch read-only; chmod 444 read-only"]).wait()
    operands = "-- echo ran" if command == "run" else ""
    ran = host.verbatim(f"{command} --fabric fabric --capture {options} {operands}", status=2)
    (line,) = ran.stderr.splitlines()
    assert line.startswith("verbatim: cannot capture to ") and cause in line
    assert ran.stdout == ""


def test_a_capture_that_goes_bad_during_the_run(host, every_opcode):
    host.start_plain("mkdir gone").wait()
    host.options += ["--capture", "gone/trace"]
    (line,) = host.run(["sh", "-c", f"rmdir gone && {every_opcode}"]).stderr.splitlines()
    assert line.startswith("verbatim: cannot capture to ") and "No such file" in line


def test_env_keeps_the_file(host, every_opcode, file):
    host.run([every_opcode])
    before = file.read_bytes()
    host.verbatim(["env", "--fabric", host.fabric, *host.options])
    assert file.read_bytes() == before


def test_a_run_replaces_the_file_and_its_programs_add_to_it(host, every_opcode, file):
    host.run([every_opcode])
    once = len(list(frames(file)))
    host.run(["sh", "-c", f"{every_opcode} && {every_opcode}"])
    assert len(dissect(file)) == 2 * once


def test_programs_side_by_side_do_not_share_a_file(host, file):
    port = free_port()
    command = f"ibv_rc_pingpong -e -n 3 -p {port}"
    _, client = host.pair(command, f"{command} 127.0.0.1", listening(port))
    other = host.directory / f"trace.{client.pid}.pcapng"
    assert str(other) in client.stderr
    assert len(list(frames(file))) == len(list(frames(other))) == 30
