# SPDX-License-Identifier: BSD-2-Clause
"""RoCE between two loopback addresses, against the kernel's own sockets."""
from figures import last_row, own_program, size_name, tcp
from rig import Comparison, Figure, Rig, free_port

KIB = 1 << 10


def between_hosts(program: str, size: int, unit: str, iterations: int, options: str = "") -> Figure:
    def measure(rig: Rig) -> float:
        port = free_port()
        command = (f"{program} -F -p {port} -m 4096 -s {size} -n {iterations} "
                   f"{'' if unit == 'us' else '-N'}")
        server = rig.on_device(command, f"--address 127.0.0.2 {options}")
        client = rig.on_device(f"{command} 127.0.0.1", f"--address 127.0.0.3 {options}")
        return last_row("", rig.pair(server, client, port))[5 if unit == "us" else 3]

    return Figure(f"RoCE {program} {size_name(size)} {options}".strip(), unit, measure)


WRITES = between_hosts("ib_write_bw", 64 * KIB, "MiB/s", 50_000)

COMPARISONS = [
    Comparison("roce-bandwidth", WRITES, tcp(64 * KIB, "MiB/s"), at_least=0.7),
    Comparison("roce-many-qps", between_hosts("ib_write_bw -q 1024", 64 * KIB, "MiB/s", 50),
               WRITES, at_least=0.5),
    Comparison("roce-latency", between_hosts("ib_send_lat", 8, "us", 100_000),
               own_program("udp_pingpong", "udp_latency", "us"), at_most=1.5),
    Comparison("roce-loss",
               between_hosts("ib_write_bw", 64 * KIB, "MiB/s", 20_000, "--fault drop:rate=1%"),
               WRITES, at_least=0.2),
]
