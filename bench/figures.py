# SPDX-License-Identifier: BSD-2-Clause
"""Figures from the usual tools. A measure is "us" (mean, one way), "MiB/s" or "M/s"."""
import re

from rig import Failure, Figure, Rig, free_port, number_after


def size_name(size: int) -> str:
    for unit, scale in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size % scale == 0:
            return f"{size // scale} {unit}"
    return f"{size} B"


def iterations_for(size: int, unit: str) -> int:
    """Enough for a few tenths of a second."""
    if unit == "us":
        return min(200_000, max(1000, (256 << 20) // size))
    return min(2_000_000, (4 << 30) // size)


def last_row(start: str, output: str) -> list[float]:
    rows = re.findall(rf"^{start}((?:\s+(?:[0-9.]+|-?nan)){{4,}})\s*$", output, re.M)
    if not rows:
        raise Failure(f"no results in:\n{output}")
    return [float(number) for number in rows[-1].split()]


def perftest(program: str, size: int, unit: str, flags: str = "", options: str = "") -> Figure:
    def measure(rig: Rig) -> float:
        port = free_port()
        # Without -N, working out the peak takes time quadratic in the iterations.
        command = rig.on_device(f"{program} -F -p {port} -s {size} -n {iterations_for(size, unit)} "
                                f"{'' if unit == 'us' else '-N'} {flags}", options)
        row = last_row("", rig.pair(command, f"{command} 127.0.0.1", port))
        return row[{"MiB/s": 3, "M/s": 4, "us": 5}[unit]]

    return Figure(f"{program} {size_name(size)} {flags} {options}".strip(), unit, measure)


def ucx(test: str, size: int, unit: str, transport: str = "", options: str = "",
        iterations: int = 0) -> Figure:
    """UCX over the device's `transport`, or over its own shared memory if none is given."""
    def measure(rig: Rig) -> float:
        port = free_port()
        command = f"env UCX_TLS={transport or 'posix,cma,self'} ucx_perftest -p {port}"
        if transport:
            command = rig.on_device(f"env UCX_NET_DEVICES=mlx5_0:1 {command}", options)
        count = iterations or iterations_for(size, unit)
        client = f"{command} 127.0.0.1 -t {test} -s {size} -n {count} -w {min(count // 10, 10000)}"
        row = last_row("Final:", rig.pair(command, client, port))
        return {"us": row[3], "MiB/s": row[5], "M/s": row[7] / 1e6}[unit]

    return Figure(f"UCX {transport or 'shm'} {test} {size_name(size)}", unit, measure)


def tcp(size: int, unit: str) -> Figure:
    """Blocking TCP on loopback."""
    test, label, scale = ("tcp_lat", "latency", 1e3) if unit == "us" else ("tcp_bw", "bw", 1 << 20)

    def measure(rig: Rig) -> float:
        port = free_port()
        client = f"qperf 127.0.0.1 -lp {port} -t 1 -m {size} --unify_units {test}"
        return number_after(f"{label} +=", rig.pair(f"qperf -lp {port}", client, port)) / scale

    return Figure(f"qperf {test} {size_name(size)}", unit, measure)


def own_program(command: str, label: str, unit: str, options: str = "") -> Figure:
    """The line "label value" of a program of this directory, run with the device on both cores."""
    name, _, arguments = command.partition(" ")

    def measure(rig: Rig) -> float:
        output = rig.run_once(rig.on_device(f"{rig.program(name)} {arguments}", options))
        return number_after(label, output)

    return Figure(label, unit, measure)
