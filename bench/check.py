# SPDX-License-Identifier: BSD-2-Clause
"""What --check costs, against the same program without it."""
from figures import perftest
from rig import Comparison

# With -I 0 nothing is inline, so every buffer is summed.
COMPARISONS = [
    Comparison(f"check-{name}", perftest(program, size, "us", flags, "--check"),
               perftest(program, size, "us", flags), at_most=5)
    for name, program, size, flags in [("send-latency", "ib_send_lat", 8, "-I 0"),
                                       ("page-latency", "ib_send_lat", 4096, "")]
]
