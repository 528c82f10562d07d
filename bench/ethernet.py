# SPDX-License-Identifier: BSD-2-Clause
"""Flow steering over the number of rules, and DPDK's testpmd beside its own net_memif."""
import re
import shlex

from figures import own_program
from rig import Comparison, Failure, Figure, Rig

ETHERNET = "--link-layer ethernet"
INTERFACES = "ip link add eth0 up type veth peer name eth1; ip link set eth1 up"
# Frames circle between two ports. The second look gives the rate since the first.
TYPED = ("sleep 2; echo start tx_first 4; sleep 1; echo show port stats all; sleep 2; "
         "echo show port stats all; echo quit")
MEMIF = "--no-pci " + " ".join(
    f"--vdev net_memif{index},role={role},socket=bench"
    for index, role in enumerate(("server", "client")))


def steering(label: str, rules: int) -> Figure:
    return own_program(f"steering {rules}", f"{label}_{rules}", "ns", ETHERNET)


def testpmd(name: str, ports: str, options: str = "") -> Figure:
    """In a network namespace of its own. With `options` it runs on the device."""
    def measure(rig: Rig) -> float:
        command = (f"dpdk-testpmd --no-huge -m 256 --no-shconf --no-telemetry -l "
                   f"{rig.cores[0]},{rig.cores[1]} {ports} -- -i --no-mlockall "
                   "--total-num-mbufs 8192")
        script = (f"{INTERFACES}; ({TYPED}) | RUNTIME_DIRECTORY=. "
                  f"{rig.on_device(command, options) if options else command}")
        output = rig.run(shlex.join(["unshare", "-rn", "sh", "-c", script]))
        rates = [int(rate) for rate in re.findall(r"Rx-pps: *(\d+)", output)]
        if len(rates) != 4 or not all(rates[2:]):
            raise Failure(f"testpmd forwards nothing:\n{output}")
        return sum(rates[2:]) / 1e6

    return Figure(name, "M/s", measure)


COMPARISONS = [
    Comparison("steering-frame", steering("frame_past", 100_000), steering("frame_past", 100),
               at_most=2),
    Comparison("steering-insertion", steering("insertion_of", 100_000),
               steering("insertion_of", 100), at_most=2),
    Comparison("testpmd-rate",
               testpmd("testpmd, mlx5", "-a 7662:01:00.0 -a 7662:03:00.0",
                       f"{ETHERNET} --ucx-direct --devices 2 --netdev eth0,eth1"),
               testpmd("testpmd, net_memif", MEMIF), at_least=0.25),
]
