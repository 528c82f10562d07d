# SPDX-License-Identifier: BSD-2-Clause
"""Topology files: their forms, their faults, and the names in them."""
import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

from harness import SOURCE, wait_until

TOPOLOGIES = SOURCE / "tests/cluster/topologies"


def sample(name):
    return (TOPOLOGIES / f"{name}.net").read_text()


def write(host, text, name="cluster.net"):
    path = host.directory / name
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def printed(host, text):
    return host.verbatim(["topology", "--topology", write(host, text)]).stdout


def ports(host, text):
    host.command(["env", "--topology", write(host, text)])
    listed = host.command("status --json").stdout
    return {port["name"]: port for port in json.loads(listed)["ports"]}


def sysfs(host, name, path):
    return host.command(f"ssh {name} cat /sys/class/infiniband/{path}").stdout.strip()


def test_names_guids_and_lids_are_kept(host):
    assert {name: port["lid"] for name, port in ports(host, sample("discovered")).items()} == {
        "alder.example.org/mlx5_0/1": 7, "alder.example.org/mlx5_10/1": 8,
        "beech/mlx5_1/1": None, "beech/mlx5_1/2": 12, "host-0000000000000300/mlx5_0/1": 3}
    assert host.command("ssh alder ls /sys/class/infiniband").stdout == "mlx5_0\nmlx5_10\n"
    assert sysfs(host, "alder", "mlx5_10/node_guid") == "0000:0000:0000:0110"
    assert sysfs(host, "alder", "mlx5_10/sys_image_guid") == "0000:0000:0000:0100"
    assert sysfs(host, "alder", "mlx5_10/ports/1/rate") == "200 Gb/sec (2X NDR)"
    assert sysfs(host, "beech", "mlx5_1/ports/2/gids/0").endswith(":0000:0000:0000:0202")
    assert sysfs(host, "beech", "mlx5_1/ports/2/lid_mask_count") == "2"
    assert sysfs(host, "beech", "mlx5_1/ports/1/state") == "1: DOWN"


@pytest.mark.parametrize("name, peers", [
    ("ports", {"alder/mlx5_0/1": "row 1 - left/1", "beech/mlx5_0/1": "right/7"}),
    ("short", {"alder/mlx5_0/1": "hub/1", "alder/mlx5_0/2": "hub/2", "beech/mlx5_0/1": "hub/3"}),
])
def test_other_forms(host, name, peers):
    found = ports(host, sample(name))
    assert {name: port["peer"] for name, port in found.items()} == peers
    assert len({port["lid"] for port in found.values()} - {None}) == len(peers)


def test_namesakes_get_hosts_of_their_own(host):
    text = sample("ports").replace("beech", "alder")
    assert len({port["host"] for port in ports(host, text).values()}) == 2


PASTES = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blanks": lambda text: text.expandtabs().replace("\n", "  \n  "),
    "no last newline": str.rstrip,
    "a byte order mark": lambda text: "\ufeff" + text,
    "UTF-16": lambda text: text.encode("utf-16"),
    "a terminal": lambda text: ("root@alder:~# ibnetdiscover\nibwarn: [7] mad_rpc: timed out\n"
                                f"{text}root@alder:~# "),
    "a mail": lambda text: re.sub("(?m)^", "> ", text.replace("\t", "\xa0")),
}


@pytest.mark.parametrize("name", ["discovered", "ports", "short"])
def test_a_paste_reads_as_the_clean_file(host, name):
    clean = printed(host, sample(name))
    assert printed(host, clean) == clean
    for how, paste in PASTES.items():
        assert printed(host, paste(sample(name))) == clean, how


def test_what_the_real_ibnetdiscover_prints(isolated_host):
    """ibsim loads our cluster, and each form that ibnetdiscover gives it is that cluster again."""
    host = isolated_host
    ours = host.verbatim("topology --hosts 5 --devices 2").stdout
    simulator = host.start_plain(["ibsim", "-n", "-s", write(host, ours, "ours.net")])
    wait_until(lambda: "sim:ctl" in open("/proc/net/unix").read() or simulator.status, "ibsim")

    def cables(text):
        return host.verbatim(["link", "--topology", write(host, text), "--fabric",
                              host.directory / str(len(host.processes))]).stdout

    for form in ["", "-g", "-f", "-p", "-s", "-g -f -s"]:
        found = host.start_plain(f"ibsim-run ibnetdiscover {form}").wait()
        assert cables(found.stderr + found.stdout) == cables(ours), form


@pytest.mark.parametrize("name, old, new, line, cause", [
    ("discovered", "# lid 8 lmc", "# lid 9 lmc", 26, "line 9"),
    ("discovered", "lid 3 ", "lid 7 ", 11, "LID 7"),
    ("discovered", "lid 3 ", "lid 13 ", 11, "LID 13"),
    ("discovered", "lid 3 ", "lid 49152 ", 11, "49151"),
    ("discovered", "(301)", "(101)", 11, "GUID 0x101"),
    ("discovered", '0a00"[4]', '0a00"[3]', 34, "line"),
    ("discovered", "Switch\t40", "Switch\t39", 12, "no port 40"),
    ("short", 'Hca\t1 "beech"\n[1]\t"hub"[3]\n', "", 6, "cut off"),
    ("short", "\nHca\t2", "\ninclude \"more.net\"\nHca\t2", 8, "include"),
    ("short", "\nHca\t2", "\ndo Unlink \"hub\"\nHca\t2", 8, "do Unlink"),
    ("ports", " ( 'beech mlx5_0' - 'right' )", "", 3, "not whole"),
])
def test_a_fault_is_refused_with_its_line(host, name, old, new, line, cause):
    assert old in sample(name)
    path = write(host, sample(name).replace(old, new))
    refusal = host.command(["run", "--topology", path, "true"], status=2).stderr
    assert re.fullmatch(f"verbatim: topology {path}: line {line}: .*{cause}.*\n", refusal)


@pytest.mark.parametrize("arguments, cause", [
    ("run --topology /dev/null true", "no Switch and no Ca"),
    ("run --topology /dev/zero true", "64 MiB"),
    ("run --topology missing true", "No such file"),
    ("run --topology . true", "directory"),
    ("run --hosts 0 true", "--hosts"),
    ("run --hosts 30000 --devices 2 true", "49151"),
    ("run --hosts 2 --host node3 true", "node1 to node2"),
    ("run --host node1 true", "needs a cluster"),
    ("run --hosts 2 --address 127.0.0.2 true", "--address"),
    ("run --hosts 2 --topology /dev/null true", "drop one"),
    ("partition --hosts 2 node3", "node3"),
    ("partition --hosts 2 node1,node2", "not all"),
    ("link --hosts 2 down node1/mlx5_1", "node1/mlx5_1"),
    ("link --hosts 2 set node1 delay=5", "such as 200us"),
    ("link --hosts 2 set node1 delay=-1ms", "delay"),
    ("link --hosts 2 set node1 rate=fast", "rate"),
    ("link --hosts 2 set node1 loss=101%", "loss"),
    ("link --hosts 2 set node1 mtu=1500", "1024"),
    ("link --hosts 2 set node1 pkeys=0x10000", "16 bits"),
    ("link --hosts 2 set spine1 pkeys=0xffff", "spine1"),
    ("link --hosts 2 set node1 jitter=1ms", "jitter"),
])
def test_bad_input_is_refused_in_one_line(host, arguments, cause):
    refusal = host.command(arguments, status=2).stderr
    assert cause in refusal and refusal.count("\n") == 1


def test_a_refused_change_changes_nothing(host):
    before = host.command("link --hosts 2").stdout
    host.command("link down node1 node9", status=2)
    host.command("link set node1 delay=1ms mtu=3", status=2)
    assert host.command("link").stdout == before


def test_a_fabric_keeps_its_topology(host):
    host.command("run --hosts 3 true")
    assert host.command("ssh node3 hostname").stdout == "node3\n"
    assert "another topology" in host.command("run --hosts 4 true", status=2).stderr


def test_each_topology_has_a_default_fabric_of_its_own(host, own_tmp):
    if not own_tmp:
        pytest.skip("the default fabrics of this /tmp are the user's")
    path = write(host, host.verbatim("topology --hosts 3").stdout)
    host.verbatim("link --hosts 3 down node2")
    assert "down" in host.verbatim(["link", "--topology", path]).stdout
    assert "down" not in host.verbatim("link --hosts 2").stdout + host.verbatim("link").stdout
    write(host, host.verbatim("topology --hosts 4").stdout)
    assert host.verbatim(["ssh", "--topology", path, "node4", "hostname"]).stdout == "node4\n"


def test_a_topology_from_a_pipe_reaches_the_children(host):
    verbatim = host.product.verbatim
    script = (f"{verbatim} topology --hosts 3 | {verbatim} run --fabric {host.fabric} "
              f"--topology /dev/stdin -- {verbatim} ssh node3 hostname")
    assert host.start_plain(["sh", "-c", script]).wait().stdout == "node3\n"


HOSTILE = "$(touch pwned) `id` \\N <b>&amp; ../x %s%n \x1b[2J"


def test_names_stay_text(host):
    text = sample("short").replace('"hub"', f'"{HOSTILE}"').replace('"beech"', '"../`id`;x"')
    shown = HOSTILE[:HOSTILE.index("\x1b")]
    found = ports(host, text)
    assert all(port["peer"].startswith(shown) for port in found.values())
    assert all(re.fullmatch(r"[\w.-]+", port["host"]) for port in found.values())
    for subcommand in ["link", "status", "topology", "map", "map --svg", "env"]:
        assert "\x1b" not in host.command(subcommand).stdout
    by_dot = subprocess.run(["dot", "-Tsvg"], input=host.command("map").stdout, text=True,
                            capture_output=True, check=True).stdout
    for picture in (by_dot, host.command("map --svg").stdout):
        labels = ElementTree.fromstring(picture).iterfind(".//{*}text")
        assert any(label.text.startswith(shown) for label in labels)
