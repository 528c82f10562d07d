# SPDX-License-Identifier: BSD-2-Clause
"""UCX, libfabric and Open MPI, each forced onto verbs."""
import pytest

from clients import UCX_ON_DEVICE, fi_pingpong, ucx_perftest


def test_ucx_picks_verbs_transports(isolated_host):
    listed = isolated_host.run("ucx_info -d").stdout
    assert "Transport: rc_verbs" in listed and "Transport: ud_verbs" in listed
    assert "_mlx5" not in listed


@pytest.mark.parametrize("test, size", [("tag_lat", 8), ("tag_bw", 1 << 20), ("ucp_put_bw", 4096),
                                        ("ucp_get", 4096), ("ucp_fadd", 8)])
@pytest.mark.parametrize("transport", ["rc_v", "ud_v"])
def test_ucx(host, transport, test, size):
    ucx_perftest(host, transport, test, size)


@pytest.mark.parametrize("transport", ["rc_v", "ud_v"])
def test_ucx_on_ethernet(host, transport):
    host.options += ["--link-layer", "ethernet"]
    ucx_perftest(host, transport, "tag_bw", 65536)


@pytest.mark.parametrize("link_layer", ["infiniband", "ethernet"])
@pytest.mark.parametrize("endpoint", ["msg", "rdm"])
def test_libfabric_with_only_loopback(isolated_host, endpoint, link_layer):
    isolated_host.options += ["--link-layer", link_layer]
    fi_pingpong(isolated_host, endpoint)


def test_libfabric_with_its_own_memory_hooks(isolated_host):
    fi_pingpong(isolated_host, "rdm", {"FI_MR_CACHE_MONITOR": "memhooks"})


def run_ranks(host, count, source, arguments="", transport="rc_v"):
    program = host.compile(source, compiler="mpicc.openmpi")
    return host.run(f"mpirun.openmpi -n {count} --oversubscribe --mca pml ucx "
                    f"--mca pml_ucx_tls any --mca btl self {program} {arguments}",
                    {**UCX_ON_DEVICE, "UCX_TLS": f"{transport},self"})


@pytest.mark.parametrize("transport", ["rc_v", "ud_v"])
def test_mpi_collectives_with_more_ranks_than_cores(isolated_host, transport):
    ranks = run_ranks(isolated_host, 4, "collectives.c", transport=transport)
    assert sorted(ranks.stdout.splitlines()) == [f"rank {rank} of 4: correct" for rank in range(4)]
    isolated_host.assert_traffic(messages=100, size=1 << 22)


def test_unmapping_behind_ucxs_cache_sends_the_old_data_and_is_explained(isolated_host):
    ranks = run_ranks(isolated_host, 2, "stale_cache.c", "munmap")
    assert ranks.stdout == "aa" and "is stale" in ranks.stderr and "by munmap" in ranks.stderr


def test_freeing_in_sight_of_ucxs_cache_is_right(isolated_host):
    ranks = run_ranks(isolated_host, 2, "stale_cache.c", "free")
    assert ranks.stdout == "ab" and "stale" not in ranks.stderr
    isolated_host.assert_traffic(size=8 << 20)
