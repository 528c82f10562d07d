# SPDX-License-Identifier: BSD-2-Clause
"""The operators' tools on a large subnet, beside ibsim."""
import os
import shlex
import shutil
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, ContextManager, Iterator

from cluster import verbatim
from rig import DEADLINE, Comparison, Failure, Figure, Rig

ADAPTERS = 1000
Subnet = Callable[[Rig], ContextManager[str]]


def topology_file(rig: Rig) -> str:
    path = rig.scratch / "managed.net"
    if not path.exists():
        path.write_text(rig.run(verbatim(rig, "topology", f"--hosts {ADAPTERS}")))
    return shlex.quote(str(path))


@contextmanager
def ours(rig: Rig) -> Iterator[str]:
    """A subnet that no manager has seen yet. Gives what to put before a command."""
    shutil.rmtree(rig.scratch / "managed", ignore_errors=True)
    prefix = verbatim(rig, "run", f"--topology {topology_file(rig)} --sm external --", "managed")
    rig.run(f"{prefix} true")
    yield prefix


@contextmanager
def ibsim(rig: Rig) -> Iterator[str]:
    socket = f"verbatim-bench-{os.getpid()}"
    prefix = f"env IBSIM_SOCKNAME={socket}"
    with (rig.scratch / "ibsim.log").open("w") as log, rig.started(
            f"{prefix} ibsim -s -n {topology_file(rig)}", rig.cores, log.fileno()) as process:
        end = time.monotonic() + DEADLINE
        while f"@{socket}:ctl" not in Path("/proc/net/unix").read_text():
            if process.poll() is not None or time.monotonic() > end:
                raise Failure(f"ibsim does not listen\n{Path(log.name).read_text()}")
            time.sleep(0.01)
        yield f"{prefix} ibsim-run"


def timed(subnet: Subnet, command: str, sign: str, times: int) -> Figure:
    """The command has done its work if it prints `sign` so many times."""
    def measure(rig: Rig) -> float:
        cache = rig.scratch / "opensm"
        shutil.rmtree(cache, ignore_errors=True)
        cache.mkdir()
        variables = shlex.join(["env", f"OSM_CACHE_DIR={cache}", f"OSM_TMP_DIR={cache}"])
        with subnet(rig) as prefix:
            start = time.perf_counter()
            output = rig.run(f"{variables} {prefix} {command}")
            milliseconds = (time.perf_counter() - start) * 1e3
        if output.count(sign) != times:
            raise Failure(f"{command}: not {times} of {sign!r} in:\n{output[-2000:]}")
        return milliseconds

    return Figure(f"{command.split()[0]}, {ADAPTERS} adapters, {subnet.__name__}", "ms", measure)


def row(name: str, command: str, sign: str, times: int) -> Comparison:
    return Comparison(f"management-{name}", timed(ours, command, sign, times),
                      timed(ibsim, command, sign, times), at_most=0.5)


COMPARISONS = [
    row("discover", "ibnetdiscover", "\nCa\t", ADAPTERS),
    row("opensm", "opensm -o -f stdout", "SUBNET UP", 1),
]
