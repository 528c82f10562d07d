# SPDX-License-Identifier: BSD-2-Clause
"""Hosts with network interfaces, for tests that have a network namespace to begin with."""
import ctypes
import os
import subprocess
from contextlib import contextmanager

from harness import Host, libc

NEW_NET = 0x40000000


def pass_on_net_admin():
    """In a user namespace, an exec would drop it."""
    version_3, net_admin, ambient, raise_one = 0x20080522, 12, 47, 2
    header, sets = (ctypes.c_uint32 * 2)(version_3), (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    sets[2] = 1 << net_admin
    libc.capset(header, sets)
    libc.prctl(ambient, raise_one, net_admin, 0, 0)


@contextmanager
def returning_to_this_network():
    with open("/proc/self/ns/net") as home:
        try:
            yield
        finally:
            assert libc.setns(home.fileno(), NEW_NET) == 0


class Machine(Host):
    """A host with a network namespace of its own, which ends with it."""

    def __init__(self, product, address=None):
        super().__init__(product)
        self.address = address
        self.options = ["--address", address] if address else []
        with returning_to_this_network():
            assert libc.unshare(NEW_NET) == 0
            self.namespace = os.open("/proc/self/ns/net", os.O_RDONLY)

    def __exit__(self, *exception):
        super().__exit__(*exception)
        os.close(self.namespace)

    @contextmanager
    def entered(self):
        with returning_to_this_network():
            assert libc.setns(self.namespace, NEW_NET) == 0
            yield

    def start_plain(self, command, env=None):
        with self.entered():
            return super().start_plain(command, env)

    def ip(self, *commands, pass_fds=()):
        with self.entered():
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True,
                           check=True, preexec_fn=pass_on_net_admin, pass_fds=pass_fds)

    def has_carrier(self):
        return "state UP" in self.start_plain("ip link show eth0").wait().stdout
