# SPDX-License-Identifier: BSD-2-Clause
"""Programs find the device and our libraries however they look, and under the usual tools."""
import re
import subprocess
from pathlib import Path

import pytest

DEVICE = "/sys/class/infiniband/mlx5_0"


def read(host, path):
    return host.run(["cat", path]).stdout.strip()


@pytest.mark.parametrize("flags", ["", "-O2 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64"])
def test_every_call_that_takes_a_path(host, flags):
    assert host.run([host.compile("look_at_paths.c", flags)]).stderr == ""


def test_a_shell_and_its_children(host):
    shell = host.run(["sh", "-ec", f"""
        test -c /dev/infiniband/uverbs0
        ls -lR /dev/infiniband {DEVICE}/ >/dev/null
        echo /sys/class/infiniband/*
        cat /sys/class/infiniband_verbs/uverbs0/ibdev
        ls {DEVICE}/device/net/
        basename $(readlink {DEVICE}/device/driver)
        cd {DEVICE}/ports/1; cat state"""])
    assert shell.stdout.splitlines() == [DEVICE, "mlx5_0", "lo", "mlx5_core", "4: ACTIVE"]
    assert shell.stderr == ""


@pytest.mark.parametrize("link_layer", ["infiniband", "ethernet"])
def test_the_tree_agrees_with_the_verbs(host, link_layer):
    host.options += ["--link-layer", link_layer]
    shown = dict(re.findall(r"^\s*(\w+):\s+(.*)$", host.run("ibv_devinfo").stdout, re.M))
    for name in ("node_guid", "sys_image_guid", "fw_ver", "board_id", "ports/1/link_layer"):
        assert read(host, f"{DEVICE}/{name}") == shown[Path(name).name]
    assert int(read(host, f"{DEVICE}/ports/1/lid"), 16) == int(shown["port_lid"])


def test_roce_gids_have_a_type_and_an_interface(host):
    host.options += ["--link-layer", "ethernet"]
    assert read(host, f"{DEVICE}/ports/1/gids/3").endswith(":ffff:7f02:0001")
    assert read(host, f"{DEVICE}/ports/1/gid_attrs/types/0") == "IB/RoCE v1"
    assert read(host, f"{DEVICE}/ports/1/gid_attrs/types/1") == "RoCE v2"
    assert read(host, f"{DEVICE}/ports/1/gid_attrs/ndevs/1") == "lo"


@pytest.mark.parametrize("options", [[], ["--ucx-direct"]], ids=["neutral", "mellanox"])
def test_links_can_be_followed_step_by_step(host, options):
    host.options += options
    for link in (DEVICE, "/sys/class/infiniband_verbs/uverbs0/device/infiniband/mlx5_0"):
        found = host.run(f"realpath -e {link}").stdout.strip()
        assert found.startswith("/sys/devices/")
        assert read(host, f"{found}/node_type") == "1: CA"


@pytest.mark.parametrize("fault, expected", [
    ("port-down", ["1: DOWN", "2: Polling"]),
    ("port-down:after=1000s", ["4: ACTIVE", "5: LinkUp"]),
    ("port-down:process=other", ["4: ACTIVE", "5: LinkUp"]),
])
def test_the_state_of_a_port_that_is_down(host, fault, expected):
    host.options += ["--fault", fault]
    shell = host.run(["sh", "-ec", f"""
        echo mine >state; cat state
        cat {DEVICE}/ports/1/state; cd {DEVICE}/ports/1; cat phys_state"""])
    assert shell.stdout.splitlines() == ["mine", *expected]


def test_only_ucx_direct_shows_mellanox_as_the_vendor(host):
    assert read(host, f"{DEVICE}/device/vendor") == "0x7662"
    host.options += ["--ucx-direct"]
    assert read(host, f"{DEVICE}/device/vendor") == "0x15b3"
    assert read(host, f"{DEVICE}/device/device") == "0x101b"


def test_models_that_start_at_once_share_a_fabric(host):
    names = {"mlx5": "mlx5_0", "generic": "vb0"}
    started = [(name, host.start("ls /sys/class/infiniband", {"VERBATIM_MODEL": model}))
               for _ in range(6) for model, name in names.items()]
    assert all(process.wait().stdout == f"{name}\n" for name, process in started)
    assert len(list(host.fabric.glob("sysfs*"))) == 2


def test_only_the_mlx5_model_has_permission_tokens(host):
    assert host.run("ls /dev/infiniband").stdout.split() == \
        ["issm0", "mlx5_perm_ctrl_local", "mlx5_perm_ctrl_other_vhca", "rdma_cm", "umad0",
         "uverbs0"]
    host.options += ["--model", "generic"]
    assert host.run("ls /dev/infiniband").stdout.split() == ["issm0", "rdma_cm", "umad0", "uverbs0"]


@pytest.mark.parametrize("suffix", ["", ".1"])
@pytest.mark.parametrize("library, symbol", [("libibverbs.so", "ibv_get_device_list IBVERBS_1.1"),
                                             ("librdmacm.so", "rdma_create_id RDMACM_1.0"),
                                             ("libmlx5.so", "mlx5dv_open_device MLX5_1.7")])
def test_dlopen(host, library, symbol, suffix):
    found = host.run(f"{host.compile('load_library.c', '-ldl')} {library}{suffix} {symbol}")
    assert Path(found.stdout.strip()).parent == host.product.libraries


def test_rpath_to_the_system_library(host):
    system = Path(subprocess.check_output(["cc", "-print-file-name=libibverbs.so"], text=True))
    program = host.compile("open_device.c",
                           f"-libverbs -Wl,--disable-new-dtags,-rpath,{system.parent}")
    assert host.run([program]).stdout == "mlx5_0\n"


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_sanitized_program(host, sanitizer):
    ran = host.run([host.compile("open_device.c", f"-libverbs -fsanitize={sanitizer}")])
    assert (ran.stdout, ran.stderr) == ("mlx5_0\n", "")


def test_valgrind(host):
    ran = host.run(["valgrind", "-q", "--leak-check=full", "--error-exitcode=1",
                    host.compile("open_device.c", "-libverbs")])
    assert (ran.stdout, ran.stderr) == ("mlx5_0\n", "")


def test_gdb(host):
    ran = host.run(["gdb", "-batch", "-ex", "break write_to_itself", "-ex", "run",
                    "-ex", "continue", host.compile("open_device.c", "-libverbs")])
    assert "mlx5_0\n" in ran.stdout and "exited normally" in ran.stdout
    assert "received signal" not in ran.stdout
