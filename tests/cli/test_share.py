# SPDX-License-Identifier: BSD-2-Clause
"""--share: a fabric for the members of a group, and root."""
import os
import re
import shutil
import stat

import pytest

from harness import free_port, listening

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")

GROUP = 40000
USERS = {
    "root": {"user": 0, "group": 0, "extra_groups": []},
    "first": {"user": 40001, "group": 40001, "extra_groups": [GROUP], "umask": 0o277},
    "second": {"user": 40002, "group": GROUP, "extra_groups": [], "umask": 0o077},
    "stranger": {"user": 40003, "group": 40003, "extra_groups": []},
}


@pytest.fixture
def be(host):
    """Makes the host's later programs those of a user."""
    host.directory.chmod(0o1777)
    host.options = ["--share", GROUP]

    def become(name):
        host.identity = USERS[name]
        return host

    return become


@pytest.mark.parametrize("server, client, options", [
    ("first", "second", ""), ("root", "first", "--hosts 2"), ("second", "root", ""),
])
def test_members_and_root_reach_each_other(host, be, server, client, options):
    host.options += options.split()
    port = free_port()
    listener = be(server).start(f"rping -s -p {port} -C 50 -S 60000 -V")
    be(client).command(f"wait --share {GROUP} --listen {port} --timeout 100")
    assert "rping" in host.command(f"status --share {GROUP}").stdout
    assert "rping" in host.command(f"inject --share {GROUP} delay:time=1us").stdout
    host.run(f"rping -c -a 127.0.0.1 -p {port} -C 50 -S 60000 -V")
    listener.wait()
    host.command(f"counters --share {GROUP} --min bytes=6000000")
    host.command(f"link --share {GROUP} down mlx5_0")
    assert "DOWN" in be(server).run("cat /sys/class/infiniband/mlx5_0/ports/1/state").stdout
    be("second").start_plain(["find", host.fabric, "-mindepth", "1", "-delete"]).wait()


def test_an_address_serves_one_user_after_another(isolated_host, be):
    isolated_host.options += ["--address", "127.0.0.2"]
    for name in "first", "second":
        be(name).run("ibv_devinfo")


def test_one_sided_writes_between_users(host, be):
    port = free_port()
    server = be("second").serve(f"ib_write_lat -F -n 50 -p {port}", listening(port))
    be("root").run(f"ib_write_lat -F -n 50 -p {port} 127.0.0.1")
    server.wait()


def test_nobody_else_gets_in(host, be):
    assert "not in the group" in be("stranger").run("true", status=2).stderr
    assert list(host.directory.iterdir()) == []
    be("first").run("ibv_devinfo")
    assert stat.S_IMODE(host.fabric.stat().st_mode) == 0o2770
    assert "permission denied" in be("stranger").run("true", status=2).stderr
    host.start_plain(["ls", host.fabric]).wait(2)


def test_nobody_is_led_in_unawares(host, be):
    be("first").run("true")
    host.options = []
    host.run("ibv_devinfo")
    for name in "second", "root":
        assert "--share" in be(name).run("true", status=2).stderr
    host.options = ["--share", 0]
    assert "another group" in host.run("true", status=2).stderr


def test_what_root_has_shared_needs_no_option(host, be):
    be("root").run("true")
    host.options = []
    be("second").run("ibv_devinfo")


def test_only_an_empty_directory_becomes_shared(host, be):
    be("second").verbatim(["run", "--fabric", host.fabric, "ibv_devinfo"])
    assert "private" in host.run("true", status=2).stderr
    assert stat.S_IMODE(host.fabric.stat().st_mode) == 0o700
    host.fabric = host.directory / "empty"
    host.start_plain(["mkdir", host.fabric]).wait()
    host.run("ibv_devinfo")
    be("first").run("ibv_devinfo")


def test_a_planted_link_changes_no_file(host, be):
    secret = host.directory / "secret"
    secret.mkdir(0o700)
    be("first").run("true")
    for name in "private", "mlx5_perm_ctrl_local":
        (host.fabric / name).symlink_to(secret)
    be("root").run("ibv_devinfo", status=None)
    assert stat.S_IMODE(secret.stat().st_mode) == 0o700


def test_a_group_has_a_default_fabric(isolated_host, be):
    reports = [be(name).verbatim(f"doctor --share {GROUP}") for name in ("first", "second", "root")]
    [path] = {re.search(r"^ok +fabric +(.*)", report.stdout, re.M)[1] for report in reports}
    assert f"/verbatim-group{GROUP}-" in path
    shutil.rmtree(path)


def test_a_sweep_follows_a_daemon_to_its_user(host, be):
    ran = be("root").verbatim(f"sweep --share {GROUP} --limit 1 -- "
                              f"setpriv --reuid 40002 --regid {GROUP} --clear-groups ibv_devinfo")
    assert "0 failed\n" in ran.stdout
