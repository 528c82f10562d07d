# SPDX-License-Identifier: BSD-2-Clause
"""Open MPI with four ranks on each core, against UCX's own shared memory."""
import shlex
from pathlib import Path

from rig import Comparison, Figure, Rig, number_after

SOURCE = Path(__file__).resolve().parent / "mpi/allreduce.c"

# The launcher listens on every interface, and Open MPI 5 wants one beside loopback.
NETWORK = ("ip link set lo up; ip link add eth0 up type veth peer name eth1; ip link set eth1 up; "
           'ip address add 192.0.2.1/24 dev eth0; exec "$@"')
ISOLATED = f"unshare --map-root-user --net sh -c {shlex.quote(NETWORK)} sh"


def allreduce(transport: str, options: str = "") -> Figure:
    def measure(rig: Rig) -> float:
        rig.run_once(f"mpicc.openmpi -O2 -o allreduce {shlex.quote(str(SOURCE))}")
        command = (f"env UCX_TLS={transport},self mpirun.openmpi --allow-run-as-root -n 8 "
                   "--oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --mca pml ucx "
                   "--mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self ./allreduce")
        if transport != "posix":
            command = rig.on_device(command, options)
        return number_after("allreduce", rig.run(f"{ISOLATED} {command}"))

    return Figure(f"allreduce of 8 ranks, {transport}", "us", measure)


COMPARISONS = [
    Comparison("allreduce-rc-v", allreduce("rc_v"), allreduce("posix"), at_most=1.25),
    Comparison("allreduce-rc-x", allreduce("rc_x", "--ucx-direct"), allreduce("posix"), at_most=15),
]
