# SPDX-License-Identifier: BSD-2-Clause
"""The programs of ibverbs-utils."""
import re

import pytest

from clients import pingpong

PINGPONGS = [f"ibv_{kind}_pingpong -c {events}" for kind in ("rc", "uc", "ud", "srq")
             for events in ("", "-e")] + ["ibv_rc_pingpong -c -N", "ibv_xsrq_pingpong"]


def fields(host):
    return dict(re.findall(r"^\s*(\w+):\s+(.*)$", host.run("ibv_devinfo -v").stdout, re.M))


def test_devinfo_shows_a_connectx(host):
    shown = fields(host)
    assert (shown["hca_id"], shown["vendor_id"], shown["vendor_part_id"]) == \
        ("mlx5_0", "0x02c9", "4123")
    assert shown["state"] == "PORT_ACTIVE (4)"
    assert shown["link_layer"] == "InfiniBand"
    assert "verbatim" in shown["board_id"].lower()


def test_devinfo_follows_the_options(host):
    host.options += ["--model", "generic", "--link-layer", "ethernet"]
    shown = fields(host)
    assert (shown["hca_id"], shown["link_layer"]) == ("vb0", "Ethernet")
    assert int(shown["vendor_id"], 16) not in (0, 0x02c9, 0xffffff)


def test_devices_lists_one(host):
    assert re.findall(r"(\w+)\s+[0-9a-f]{16}", host.run("ibv_devices").stdout) == ["mlx5_0"]


@pytest.mark.parametrize("denied", [False, True], ids=["direct", "denied"])
@pytest.mark.parametrize("command", PINGPONGS)
def test_pingpong(host, command, denied):
    host.deny_process_vm = denied
    pingpong(host, command)


@pytest.mark.parametrize("kind", ["rc", "uc", "ud", "srq", "xsrq"])
def test_pingpong_on_ethernet(host, kind):
    host.options += ["--link-layer", "ethernet"]
    pingpong(host, f"ibv_{kind}_pingpong -g 1")


@pytest.mark.parametrize("feature", ["--odp", "--odp --iodp", "--odp --prefetch", "--ts", "--dm"])
def test_pingpong_with(host, feature):
    pingpong(host, f"ibv_rc_pingpong {feature}")


def test_pingpong_on_the_generic_model(host):
    host.options += ["--model", "generic"]
    pingpong(host, "ibv_rc_pingpong -c")
