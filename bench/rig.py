# SPDX-License-Identifier: BSD-2-Clause
"""What a benchmark is made of. Any file here that has a list COMPARISONS adds rows to the table."""
import os
import re
import shlex
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Optional

DEADLINE = 120


class Failure(Exception):
    """A figure could not be measured."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    tables = "".join(table.read_text() for table in Path("/proc/net").glob("tcp*"))
    return bool(re.search(rf":{port:04X} \S+ 0A ", tables))


def number_after(label: str, output: str) -> float:
    """The value in a line of the form "label value unit"."""
    match = re.search(rf"^\s*{label}\s+([0-9.]+)", output, re.M)
    if not match:
        raise Failure(f"no {label} in:\n{output}")
    return float(match[1])


def output_of(command: str, process: "subprocess.Popen[str]") -> str:
    try:
        output = process.communicate(timeout=DEADLINE)[0]
    except subprocess.TimeoutExpired:
        raise Failure(f"{command}: still running after {DEADLINE} s") from None
    if process.returncode:
        raise Failure(f"{command}: status {process.returncode}\n{output}")
    return output


class Rig:
    """Starts programs, pinned to two cores, with or without the device."""

    def __init__(self, build: Path, scratch: Path) -> None:
        self.build = build
        self.scratch = scratch
        self.cores = sorted(os.sched_getaffinity(0))[:2]
        self.outputs: dict[str, str] = {}  # of this round

    def program(self, name: str) -> str:
        """The command that runs what bench/NAME.c was built into."""
        return shlex.quote(str(self.build / "bench" / name))

    def on_device(self, command: str, options: str = "") -> str:
        launcher = [self.build / "bin/verbatim", "run", "--fabric", self.scratch / "fabric"]
        return f"{shlex.join(map(str, launcher))} {options} -- {command}"

    @contextmanager
    def started(self, command: str, cores: list[int],
                output: int = subprocess.PIPE) -> Iterator["subprocess.Popen[str]"]:
        # Debian 13's ucx_perftest takes itself for a rank of MPI unless its input is a terminal.
        with open("/dev/ptmx", "rb") as terminal, subprocess.Popen(
                shlex.split(command), stdin=terminal, stdout=output, text=True,
                stderr=subprocess.STDOUT, cwd=self.scratch,
                preexec_fn=lambda: os.sched_setaffinity(0, cores)) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, command: str, cores: Optional[list[int]] = None) -> str:
        """Returns the output of a command, which has both cores unless told otherwise."""
        with self.started(command, cores or self.cores) as process:
            return output_of(command, process)

    def run_once(self, command: str) -> str:
        """The same, but figures that come from one command share a run of it in each round."""
        if command not in self.outputs:
            self.outputs[command] = self.run(command)
        return self.outputs[command]

    def pair(self, server: str, client: str, port: int) -> str:
        """Gives each a core, once the server listens on TCP `port`. Returns the client's output."""
        return self.pairs([server], [client], [port])[0]

    def pairs(self, servers: list[str], clients: list[str], ports: list[int]) -> list[str]:
        """The same for several at once. The servers share one core, and the clients the other."""
        # A server with many QPs prints more than a pipe holds.
        log = self.scratch / "server.log"
        with log.open("w") as file, ExitStack() as stack:
            for server, port in zip(servers, ports):
                process = stack.enter_context(self.started(server, self.cores[:1], file.fileno()))
                end = time.monotonic() + DEADLINE
                while not is_listening(port):
                    if process.poll() is not None or time.monotonic() > end:
                        raise Failure(f"{server}: does not listen\n{log.read_text()}")
                    time.sleep(0.01)
            running = [stack.enter_context(self.started(each, self.cores[1:])) for each in clients]
            outputs = list(map(output_of, clients, running))
        return outputs


@dataclass(frozen=True)
class Figure:
    """One number. Figures of one name and unit are measured once in each round."""
    name: str
    unit: str
    measure: Callable[[Rig], float]
    rounds: Optional[int] = None  # at most so many, for one that is slow to measure


@dataclass(frozen=True)
class Comparison:
    """A row: the target holds for ours / peer, or for ours alone if there is no peer."""
    name: str
    ours: Figure
    peer: Optional[Figure] = None
    at_most: Optional[float] = None
    at_least: Optional[float] = None
    goal: Optional[float] = None  # a tighter bound than the target, on the same side

    def figures(self) -> list[Figure]:
        return [self.ours, self.peer] if self.peer else [self.ours]
