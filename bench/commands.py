# SPDX-License-Identifier: BSD-2-Clause
"""What the commands for failure tests cost: sweep and wait."""
import os
import shlex
import socket
import time

from rig import Comparison, Figure, Rig, free_port, output_of


def verbatim(rig: Rig, arguments: str) -> str:
    return f"{shlex.quote(str(rig.build / 'bin/verbatim'))} {arguments}"


def example(rig: Rig) -> str:
    return shlex.quote(str(rig.build / "examples/error-paths/echo"))


def plain_run(rig: Rig) -> float:
    """In a fabric that has been used before."""
    runs = 20
    rig.run(rig.on_device(example(rig)))
    began = time.monotonic()
    rig.run(shlex.join(["sh", "-c", ";".join(runs * [rig.on_device(example(rig))])]))
    return (time.monotonic() - began) / runs * 1e3


def swept_run(rig: Rig) -> float:
    began = time.monotonic()
    runs = int(rig.run(verbatim(rig, f"sweep -- {example(rig)}")).split()[0])
    return (time.monotonic() - began) / runs * 1e3


def wait_delay(rig: Rig) -> float:
    """From the listen to the exit."""
    port = free_port()
    command = verbatim(rig, f"wait --listen {port}")
    with rig.started(command, rig.cores) as process:
        time.sleep(0.1)
        with socket.create_server(("127.0.0.1", port)):
            began = time.monotonic()
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            delay = time.monotonic() - began
        output_of(command, process)
    return delay * 1e3


def wait_load(rig: Rig) -> float:
    with rig.started(verbatim(rig, f"wait --listen {free_port()}"), rig.cores) as process:
        def nanoseconds() -> int:
            with open(f"/proc/{process.pid}/schedstat") as file:
                return int(file.read().split()[0])

        time.sleep(0.1)
        before = nanoseconds()
        time.sleep(1)
        return (nanoseconds() - before) / 1e7


COMPARISONS = [
    Comparison("sweep-run", Figure("a run of a sweep", "ms", swept_run),
               Figure("a plain run", "ms", plain_run), at_most=1.5),
    Comparison("wait-delay", Figure("wait, after the listen", "ms", wait_delay), at_most=20),
    Comparison("wait-load", Figure("wait, meanwhile", "% of a core", wait_load)),
]
