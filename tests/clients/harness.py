# SPDX-License-Identifier: BSD-2-Clause
"""Runs real programs over the installed product, as an ordinary user, on a private fabric.

    def test_example(host):
        host.options += ["--link-layer", "ethernet"]
        port = free_port()
        command = f"ibv_rc_pingpong -g 0 -p {port}"
        server, client = host.pair(command, f"{command} 127.0.0.1", ready=listening(port))
        assert "1000 iters" in client.stdout
        host.assert_traffic(messages=2000)

It builds on python/pytest_verbatim.py, which users get too.
"""
import ctypes
import fcntl
import os
import platform
import pwd
import shutil
import socket
import struct
import subprocess
from pathlib import Path

from pytest_verbatim import DEADLINE, Fabric, Process, wait_until, words

SOURCE = Path(__file__).resolve().parents[2]
PROGRAMS = Path(__file__).resolve().parent / "programs"
TMP = Path("/tmp")

libc = ctypes.CDLL(None, use_errno=True)


def enter_own_network():
    """Moves this process to a new network namespace. Returns False if that is not allowed."""
    new_user, new_net, set_interface_flags, up = 0x10000000, 0x40000000, 0x8914, 1
    uid, gid = os.geteuid(), os.getegid()
    flags = new_net | (new_user if uid else 0)
    # Some systems grant the namespace but no rights in it, and there is no way back.
    trial = ["unshare", "-rn" if uid else "-n", "ip", "link", "set", "lo", "up"]
    if subprocess.run(trial, capture_output=True).returncode or libc.unshare(flags):
        return False
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, set_interface_flags, struct.pack("16sH22x", b"lo", up))
    return True


def mount(source, target, kind=None, flags=0):
    if libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), None):
        raise OSError(ctypes.get_errno(), "mount", str(target))


def enter_own_tmp(needed):
    """Gives this process an empty /tmp, but for the directories `needed`. Returns False if that is
    not allowed. Some clients keep a file of a fixed name there, which only its maker can open."""
    new_mounts, bind, recursive, slave = 0x20000, 0x1000, 0x4000, 0x80000
    if libc.unshare(new_mounts) or libc.mount(None, b"/", None, recursive | slave, None):
        return False
    kept = {path: os.open(path, os.O_PATH) for path in needed if TMP in path.parents}
    mount("tmpfs", TMP, b"tmpfs")
    for path, fd in sorted(kept.items()):
        path.mkdir(parents=True, exist_ok=True)
        mount(f"/proc/self/fd/{fd}", path, flags=bind | recursive)
        os.close(fd)
    return True


def deny_process_vm():
    """Makes process_vm_readv and process_vm_writev fail with EPERM, as container runtimes do."""
    readv, writev = (310, 311) if platform.machine() == "x86_64" else (270, 271)
    load_number, jump_if_equal, give, allow, eperm = 0x20, 0x15, 0x06, 0x7fff0000, 0x50001
    rules = [(load_number, 0, 0, 0), (jump_if_equal, 2, 0, readv), (jump_if_equal, 1, 0, writev),
             (give, 0, 0, allow), (give, 0, 0, eperm)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    no_new_privileges, set_seccomp, filter_mode = 38, 22, 2
    if libc.prctl(no_new_privileges, 1, 0, 0, 0) or libc.prctl(set_seccomp, filter_mode, program):
        raise OSError(ctypes.get_errno(), "seccomp")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    """A condition: something listens on this TCP port. Connecting would use up the server."""
    def condition():
        tables = Path("/proc/net").glob("tcp*")
        rows = [line.split() for table in tables for line in table.read_text().splitlines()]
        return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)
    return condition


class Product:
    def __init__(self, build, prefix):
        prefix.chmod(0o755)
        # Naming the one component leaves the manifest of the user's own installation alone.
        subprocess.run(["cmake", "--install", build, "--prefix", prefix, "--component",
                        "Unspecified"], check=True, stdout=subprocess.DEVNULL, umask=0o022)
        self.build = build
        self.prefix = prefix
        self.verbatim = prefix / "bin/verbatim"
        self.libraries = prefix / "lib/verbatim"


class Host(Fabric):
    """A fabric and a working directory. Programs run as `nobody` if the tests run as root."""

    def __init__(self, product):
        super().__init__(product.verbatim)
        self.product = product
        self.deny_process_vm = False
        self.stdin = "/dev/null"
        self.environment = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "LC_ALL": "C",
                            "HOME": str(self.directory), "TMPDIR": str(self.directory)}
        self.identity = {}
        self.wrapper = []
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self.own(self.directory)

    def own(self, path):
        """Gives a file to the user that the programs run as."""
        if self.identity:
            os.chown(path, self.identity["user"], self.identity["group"], follow_symlinks=False)
        return path

    def become_root(self):
        """Runs later programs as root: the real one if the tests are, else a namespace's."""
        if self.identity:
            self.identity = {"user": 0, "group": 0}
            self.own(self.directory)
        else:
            self.wrapper = ["unshare", "--map-root-user"]

    def take(self, file):
        """Copies a file to where the programs can read it."""
        return self.own(Path(shutil.copy(file, self.directory)))

    def compile(self, source, flags="", compiler="cc"):
        """Builds a C file, of programs/ unless its path is absolute, as a user would."""
        program = self.directory / Path(source).stem
        subprocess.run([compiler, "-g", "-o", program, PROGRAMS / source, *words(flags)],
                       check=True)
        return self.own(program)

    def spawn(self, command, env):
        return Process(self.wrapper + command, self.stdin, cwd=self.directory, **self.identity,
                       env={**self.environment, **(env or {})},
                       preexec_fn=deny_process_vm if self.deny_process_vm else None)

    def verbatim(self, arguments, env=None, status=0):
        """Runs the verbatim command with just these arguments."""
        return self.start_plain([self.executable, *words(arguments)], env).wait(status)

    def serve(self, command, ready, env=None):
        """Starts a server, and waits until `ready()` is true."""
        server = self.start(command, env)
        wait_until(lambda: ready() or server.status is not None, "the server to listen")
        assert server.status is None, str(server)
        return server

    def pair(self, server_command, client_command, ready, env=None, seconds=DEADLINE):
        """Runs a server and then its client. Both must succeed, and both are returned."""
        server = self.serve(server_command, ready, env)
        client = self.start(client_command, env)
        wait_until(lambda: client.status is not None or server.status, "the client", seconds)
        assert not server.status, f"{server}\n{client}"
        client.wait()
        return server.wait(), client

    def command(self, arguments, status=0):
        """A program that has only just been started may have yet to make the fabric."""
        if words(arguments)[0] in ("status", "counters"):
            wait_until(lambda: self.fabric.exists() or all(
                process.status is not None for process in self.processes), "the fabric")
        return super().command(arguments, status)

    def assert_traffic(self, messages=1, size=0):
        """Checks that the device carried at least this many messages, and bytes in all."""
        counters = self.counters()
        assert counters["port_xmit_packets"] + counters["direct_operations"] >= messages, counters
        assert counters["port_xmit_bytes"] >= size, counters
