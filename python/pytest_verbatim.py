# SPDX-License-Identifier: BSD-2-Clause
"""A pytest plugin that gives each test a Verbatim fabric, or a cluster, of its own.

Load it by `pytest -p pytest_verbatim`, or by `pytest_plugins` in conftest.py.

    @pytest.mark.verbatim("--hosts 2")
    def test_ping(fabric):
        server = fabric.start_server("rping -s -p 7174 -C 3", 7174, options="--host node2")
        fabric.run("rping -c -a node2 -p 7174 -C 3")
        server.wait()

A command, like a set of options, is a list, or a string that is split as a shell would split it.
"""
import json
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Mapping, Optional, Union

import pytest

Words = Union[str, Iterable[object]]
Variables = Optional[Mapping[str, str]]

DEADLINE = float(os.environ.get("TEST_DEADLINE", 120))  # seconds, for each wait


def words(command: Words) -> list[str]:
    return shlex.split(command) if isinstance(command, str) else [str(word) for word in command]


def wait_until(condition: Callable[[], object], what: str, seconds: float = DEADLINE) -> None:
    end = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > end:
            raise AssertionError(f"waited {seconds:g} s for {what}")
        time.sleep(0.005)


class Process:
    """A program that was started. Its output goes to files, so it never blocks on a pipe."""

    def __init__(self, command: list[str], stdin: str = os.devnull, **popen: Any) -> None:
        self.command = command
        self.files = [tempfile.TemporaryFile("a+b") for _ in range(2)]
        with open(stdin, "rb") as source:
            self.popen = subprocess.Popen(command, stdin=source, stdout=self.files[0],
                                          stderr=self.files[1], start_new_session=True, **popen)
        self.pid = self.popen.pid

    def read(self, index: int) -> str:
        fd = self.files[index].fileno()
        return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace")

    stdout = property(lambda self: self.read(0))
    stderr = property(lambda self: self.read(1))
    status = property(lambda self: self.popen.poll(), doc="None while it runs")

    def __str__(self) -> str:
        return (f"$ {shlex.join(self.command)}\n[status {self.status}]\n"
                f"{self.stdout[-4000:]}{self.stderr[-4000:]}")

    def wait(self, status: Optional[int] = 0, seconds: float = DEADLINE) -> "Process":
        """Waits for the end, and checks the exit status unless `status` is None."""
        wait_until(lambda: self.status is not None, shlex.join(self.command), seconds)
        if status is not None and self.status != status:
            raise AssertionError(str(self))
        return self

    def kill(self) -> None:
        """Ends it, with its process group."""
        try:
            os.killpg(self.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        self.popen.wait()


class Fabric:
    """A fabric in a temporary directory, and the programs that run in it."""

    def __init__(self, executable: Path, options: Words = ()) -> None:
        self.executable = executable
        self.directory = Path(tempfile.mkdtemp(prefix="verbatim-test."))
        self.fabric = self.directory / "fabric"
        self.options = words(options)  # of each `verbatim run`
        self.processes: list[Process] = []

    def __enter__(self) -> "Fabric":
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self.processes:
            print(process)  # pytest shows this if the test failed
            process.kill()
            for file in process.files:
                file.close()
        shutil.rmtree(self.directory)

    def spawn(self, command: list[str], env: Variables) -> Process:
        return Process(command, env={**os.environ, **(env or {})})

    def start_plain(self, command: Words, env: Variables = None) -> Process:
        """Starts a command without the device."""
        self.processes.append(self.spawn(words(command), env))
        return self.processes[-1]

    def start(self, command: Words, env: Variables = None, options: Words = ()) -> Process:
        """Starts a command under `verbatim run`, with further `options` for that."""
        return self.start_plain([self.executable, "run", "--fabric", self.fabric, *self.options,
                                 *words(options), "--", *words(command)], env)

    def run(self, command: Words, env: Variables = None, status: Optional[int] = 0,
            seconds: float = DEADLINE, options: Words = ()) -> Process:
        return self.start(command, env, options).wait(status, seconds)

    def start_server(self, command: Words, port: int, env: Variables = None,
                     options: Words = ()) -> Process:
        """Starts a command, and returns once `port` has a listener, by rdma_cm or TCP."""
        server = self.start(command, env, options)
        self.command(["wait", "--listen", port, "--pid", server.pid, "--timeout", DEADLINE])
        return server

    def command(self, arguments: Words, status: Optional[int] = 0) -> Process:
        """Runs a subcommand, such as "link down mlx5_0/1", on this fabric."""
        name, *rest = words(arguments)
        command = [self.executable, name, "--fabric", self.fabric, *rest]
        return self.start_plain(command).wait(status)

    def counters(self, port: str = "") -> dict[str, int]:
        lines = self.command(f"counters {port}").stdout.splitlines()
        return {name: int(value) for name, value in map(str.split, lines)}

    def status(self) -> Any:
        """What `verbatim status --json` prints."""
        return json.loads(self.command("status --json").stdout)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "verbatim(options): the options of the test's fabric")


@pytest.fixture(scope="session")
def verbatim_executable() -> Path:
    """The command of this file's installation, or else the one on PATH."""
    beside = (Path(__file__).resolve().parent / "../../../bin/verbatim").resolve()
    found = shutil.which(str(beside)) or shutil.which("verbatim")
    if not found:
        pytest.fail("there is no verbatim on PATH", pytrace=False)
    return Path(found)


@pytest.fixture
def fabric(request: pytest.FixtureRequest, verbatim_executable: Path) -> Iterator[Fabric]:
    """A new fabric, with the options of the test's `verbatim` marks. Its programs are ended."""
    marks = reversed(list(request.node.iter_markers("verbatim")))
    options = [word for mark in marks for text in mark.args for word in shlex.split(str(text))]
    with Fabric(verbatim_executable, options) as made:
        made.command(["env", *options])  # makes it, so that cables can be pulled at once
        yield made
