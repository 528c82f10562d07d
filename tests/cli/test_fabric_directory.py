# SPDX-License-Identifier: BSD-2-Clause
"""Which directory a fabric gets, and which ones are refused."""
import os
import re
import shutil
import stat
from pathlib import Path

import pytest

from clients import pingpong

needs_two_users = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")


def refusal(host):
    """The one line with which both the command and the library refuse the fabric."""
    (line,) = host.run("true", status=2).stderr.splitlines()
    assert str(host.fabric)[:80] in line and "--fabric" in line
    inner = host.verbatim(["run", "--fabric", "good", "env", f"VERBATIM_FABRIC={host.fabric}",
                           "ibv_devinfo"], status=None)
    assert inner.status != 0 and line.removeprefix("verbatim: ") in inner.stderr
    return line


def test_a_new_fabric_is_private(host):
    host.run("true")
    assert stat.S_IMODE(host.fabric.stat().st_mode) == 0o700


@pytest.mark.parametrize("mode", [0o777, 0o770, 0o1707, 0o500])
def test_wrong_permissions(host, mode):
    host.fabric.mkdir()
    host.own(host.fabric).chmod(mode)
    assert "chmod" in refusal(host)


def test_a_file_in_the_way_is_kept(host):
    host.fabric.write_text("precious")
    assert "not a directory" in refusal(host)
    assert host.fabric.read_text() == "precious"


def test_missing_parent(host):
    host.fabric = host.directory / "missing/fabric"
    assert "parent" in refusal(host)


def test_name_too_long(host):
    host.fabric = host.directory / ("x" * 5000)
    assert "too long" in refusal(host)


@needs_two_users
def test_another_users_directory(host):
    host.fabric.mkdir(0o755)
    assert "another user" in refusal(host)


@needs_two_users
@pytest.mark.parametrize("suffix", ["", "/"])
def test_another_users_link(host, suffix):
    host.fabric.symlink_to(host.directory)
    os.lchown(host.fabric, 12345, 12345)
    assert "link" in host.verbatim(f"run --fabric {host.fabric}{suffix} true", status=2).stderr


def test_the_users_own_link_is_followed(host):
    host.start_plain("mkdir -m 700 target").wait()
    host.fabric.symlink_to("target")
    assert "mlx5_0" in host.run("ibv_devinfo").stdout


def test_a_path_longer_than_a_socket_or_sysfs_name(host):
    parent = host.directory / ("p" * 200)
    parent.mkdir()
    host.fabric = host.own(parent) / ("f" * 200)
    pingpong(host, "ibv_rc_pingpong")
    assert "board_id" in host.run("ibv_devinfo").stdout


def default_fabric(host, env=None):
    return Path(re.search(r"^ok +fabric +(.*)", host.verbatim("doctor", env).stdout, re.M)[1])


def test_the_default_is_private_and_ignores_the_environment(isolated_host):
    path = default_fabric(isolated_host)
    try:
        assert stat.S_IMODE(path.stat().st_mode) == 0o700
        assert path.name.endswith(f"-{os.stat('/proc/self/ns/net').st_ino}")
        others = {"HOME": "/", "TMPDIR": "/var/tmp", "XDG_RUNTIME_DIR": "/var/tmp"}
        assert default_fabric(isolated_host, others) == path
    finally:
        shutil.rmtree(path)


def test_the_default_is_the_same_in_a_user_namespace(isolated_host):
    if os.geteuid() != 0 or isolated_host.start_plain("unshare -r true").wait(None).status:
        pytest.skip("the tests are in a user namespace already, or the machine allows none")
    path = default_fabric(isolated_host)
    try:
        isolated_host.wrapper = ["unshare", "--map-root-user"]
        assert default_fabric(isolated_host) == path
    finally:
        shutil.rmtree(path)


def test_a_link_in_place_of_the_default(isolated_host):
    path = default_fabric(isolated_host)
    shutil.rmtree(path)
    path.symlink_to(isolated_host.directory)
    try:
        assert "link" in isolated_host.verbatim("run true", status=2).stderr
    finally:
        path.unlink()
