# SPDX-License-Identifier: BSD-2-Clause
"""A cluster: how true its cables are to their settings, and what its size costs."""
import re
import shlex
import shutil
import time
from pathlib import Path

from figures import last_row, size_name
from rig import Comparison, Failure, Figure, Rig, free_port

BITS_IN_MIB = 8 << 20


def verbatim(rig: Rig, subcommand: str, arguments: str, fabric: str = "cluster") -> str:
    words = [rig.build / "bin/verbatim", subcommand, "--fabric", rig.scratch / fabric]
    return f"{shlex.join(map(str, words))} {arguments}"


def perftest_rows(rig: Rig, settings: str, command: str, flows: int = 1) -> list[list[float]]:
    """Runs `flows` clients on node1 at once, and their servers on node2."""
    rig.run(verbatim(rig, "heal", "--hosts 2"))
    if settings:
        rig.run(verbatim(rig, "link", f"set node1 {settings}"))
    ports = [free_port() for _ in range(flows)]
    servers = [verbatim(rig, "run", f"--host node2 -- {command} -F -p {port}") for port in ports]
    clients = [verbatim(rig, "run", f"-- {command} -F -p {port} node2") for port in ports]
    return [last_row("", output) for output in rig.pairs(servers, clients, ports)]


def latency(program: str, delay: int) -> Figure:
    """The typical one, with `delay` microseconds on the cable."""
    command = f"{program} -s 8 -n {min(100_000, 200_000 // max(delay, 1))}"
    return Figure(f"{program} between hosts, delay={delay}us", "us",
                  lambda rig: perftest_rows(rig, f"delay={delay}us", command)[0][4])


def setting(name: str, unit: str, value: float) -> Figure:
    return Figure(name, unit, lambda rig: value)


def delay_row(program: str, delay: int) -> Comparison:
    slack = max(0.1, 20 / delay)
    kind = "event" if " -e" in program else program.split("_")[1]
    return Comparison(f"cluster-delay-{kind}-{delay}us", latency(program, delay),
                      setting(f"delay={delay}us", "us", delay), at_least=1 - slack,
                      at_most=1 + slack)


def rate_row(program: str, megabits: int) -> Comparison:
    def measure(rig: Rig) -> float:
        command = f"{program} -N -n {max(200, megabits)}"
        return perftest_rows(rig, f"rate={megabits}Mb/s", command)[0][3] * BITS_IN_MIB / 1e6

    return Comparison(f"cluster-rate-{program.split('_')[1]}-{megabits}M",
                      Figure(f"{program}, rate={megabits}Mb/s", "Mb/s", measure),
                      setting(f"rate={megabits}Mb/s", "Mb/s", megabits), at_least=0.95,
                      at_most=1.05)


def share_row(megabits: int) -> Comparison:
    def measure(rig: Rig) -> float:
        rows = perftest_rows(rig, f"rate={megabits}Mb/s", "ib_write_bw -D 4", flows=2)
        return 100 * rows[0][3] / (rows[0][3] + rows[1][3])

    return Comparison(f"cluster-share-{megabits}M",
                      Figure(f"one of two flows at {megabits}Mb/s", "%", measure, rounds=2),
                      at_least=40, at_most=60)


def instructions(host: str, size: int, messages: int = 32_000) -> Figure:
    """Of both programs' threads, for a SEND from node1 to `host`."""
    def measure(rig: Rig) -> float:
        rig.run(verbatim(rig, "heal", "--hosts 2"))
        output = rig.run(verbatim(rig, "run", (
            "-- valgrind --tool=callgrind --toggle-collect=take_turns* "
            f"{rig.program('turns')} {host} {size} {messages}")), rig.cores[:1])
        return sum(map(int, re.findall(r"Collected : (\d+)", output))) / messages

    return Figure(f"a SEND of {size_name(size)} to {host}", "instructions", measure, rounds=3)


def topology_file(rig: Rig, adapters: int) -> Path:
    path = rig.scratch / f"{adapters}.net"
    if not path.exists():
        path.write_text(rig.run(verbatim(rig, "topology", f"--hosts {adapters // 2} --devices 2")))
    return path


def milliseconds(rig: Rig, command: str) -> float:
    start = time.perf_counter()
    rig.run(command)
    return (time.perf_counter() - start) * 1e3


def load(adapters: int, unit: str) -> Figure:
    """The first start in a file's cluster, which reads and compiles it."""
    def measure(rig: Rig) -> float:
        path = shlex.quote(str(topology_file(rig, adapters)))
        command = verbatim(rig, "run", f"--topology {path} -- true", "loaded")
        shutil.rmtree(rig.scratch / "loaded", ignore_errors=True)
        if unit == "ms":
            return milliseconds(rig, command)
        return int(rig.run(f"time -f %M {command}")) / 1024

    return Figure(f"loading {adapters} adapters", unit, measure)


def start(adapters: int) -> Figure:
    """A later one, of a program that opens the device. With no `adapters`, on a lone host."""
    def measure(rig: Rig) -> float:
        path = shlex.quote(str(topology_file(rig, adapters))) if adapters else ""
        options = f"--topology {path} --host node{adapters // 2}" if adapters else "--devices 2"
        command = verbatim(rig, "run", f"{options} -- ibv_devinfo", f"started-{adapters}")
        if "PORT_ACTIVE" not in rig.run(command):
            raise Failure(f"{command}: no active port")
        # A shell starts it sooner than Python does.
        return milliseconds(rig, shlex.join(["sh", "-c", f"{command} >/dev/null;" * 100])) / 100

    return Figure(f"ibv_devinfo among {adapters or 2} adapters", "ms", measure)


COMPARISONS = [
    *(delay_row(program, delay) for program in ("ib_send_lat", "ib_send_lat -e", "ib_write_lat")
      for delay in (50, 500, 5000)),
    *(rate_row("ib_write_bw", megabits) for megabits in (100, 1000, 10_000)),
    rate_row("ib_read_bw", 1000),
    rate_row("ib_send_bw", 1000),
    share_row(100),
    share_row(10_000),
    *(Comparison(f"cluster-instructions-{size}", instructions("node2", size),
                 instructions("node1", size), at_most=1.02) for size in (8, 4096)),
    Comparison("cluster-load-time", load(10_000, "ms"), load(1000, "ms"), at_most=12),
    Comparison("cluster-load-memory", load(10_000, "MiB"), load(1000, "MiB"), at_most=12),
    Comparison("cluster-start", start(10_000), start(0), at_most=2),
]
