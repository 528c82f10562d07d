# SPDX-License-Identifier: BSD-2-Clause
"""verbatim sysfs. This process reads the files, and has no preloaded library."""
import os
import signal

import pytest

from clients import pingpong
from harness import wait_until


def export(host, *options):
    process = host.start_plain([host.product.verbatim, "sysfs", "--fabric", host.fabric, *options,
                                "sys"])
    wait_until(lambda: process.stdout or process.status is not None, "the files")
    assert process.stdout == "ready\n", str(process)
    return process


def await_text(file, text):
    wait_until(lambda: file.exists() and file.read_text() == text, f"{text!r} in {file}")


def test_the_files_follow_the_device(host):
    process = export(host, "--devices=2")
    adapters = host.directory / "sys/class/infiniband"
    port = adapters / "mlx5_0/ports/1"
    assert sorted(os.listdir(adapters)) == ["mlx5_0", "mlx5_1"]
    assert (port / "counters/port_xmit_data").read_text() == "0\n"
    assert os.listdir(host.directory / "sys/class/net") == os.listdir("/sys/class/net")

    pingpong(host, "ibv_rc_pingpong -s 4096")
    await_text(port / "counters/port_xmit_data", f"{2 * 200 * 4096 // 4}\n")
    host.command("link set mlx5_0/1 pkeys=0xffff,0x8001")
    await_text(port / "pkeys/1", "0x8001\n")
    assert (port / "pkeys/2").read_text() == "0x0000\n"
    host.command("link down mlx5_0/1")
    await_text(port / "state", "1: DOWN\n")
    host.command("unplug mlx5_1")
    wait_until(lambda: not (adapters / "mlx5_1").exists(), "the adapter to go")
    await_text(port / "state", "1: DOWN\n")

    (host.directory / "sys/notes").write_text("mine")
    os.kill(process.pid, signal.SIGTERM)
    process.wait()
    assert os.listdir(host.directory / "sys") == ["notes"]


@pytest.mark.parametrize("name", ["notes", "class"])
def test_a_directory_with_other_files_is_refused(host, name):
    host.start_plain(["sh", "-c", f"mkdir sys; echo mine >sys/{name}"]).wait()
    assert "other files" in host.command("sysfs sys", status=2).stderr
    assert os.listdir(host.directory / "sys") == [name]


def test_one_writes_at_a_time_and_takes_over_from_the_dead(host):
    first = export(host)
    assert "another" in host.command("sysfs sys", status=2).stderr
    first.kill()
    export(host, "--model=generic")
    assert os.listdir(host.directory / "sys/class/infiniband") == ["vb0"]
