# SPDX-License-Identifier: BSD-2-Clause
"""Whether a service's explanations can be read."""
import re

import pytest


@pytest.fixture
def daemon(host):
    return host.compile("daemon.c", "-libverbs")


def test_repeats_are_folded_and_the_process_is_named(host, daemon):
    ran = host.run([daemon], options="--explain --hosts 2 --host node2")
    lines = ran.stderr.splitlines()
    assert all(line.endswith(f" [daemon {ran.pid} on node2]") for line in lines)
    for call in "ibv_create_cq", "ibv_query_port":
        said = [line for line in lines if f"{call}: " in line]
        assert len(said) == 3 and "(473 times)" in said[-1]


def test_a_site_has_the_executables_path(host, daemon):
    ran = host.run("daemon", {"PATH": str(host.directory)}, options="--check")
    assert f"ibv_alloc_pd made it at {daemon}+0x" in ran.stderr


def test_a_search_for_a_limit_takes_one_line(host, daemon):
    said = host.run([daemon], options="--explain").stderr
    assert re.findall(r"ibv_create_qp: max_inline_data is (\d+)", said) == ["4096"]


def test_libfabrics_probes_take_at_most_one(isolated_host):
    ran = isolated_host.run("fi_info", options="--explain")
    assert "mlx5_0" in ran.stdout and len(ran.stderr.splitlines()) <= 1
