# SPDX-License-Identifier: BSD-2-Clause
"""libfabric and MPICH between two network namespaces that a veth joins, each with --address."""
import re
import shlex
from contextlib import contextmanager

import pytest

from clients import UCX_ON_DEVICE
from harness import Host, listening, wait_until
from machine import Machine

PORT = 47592  # fi_pingpong's own


@contextmanager
def joined(product, addresses):
    with Machine(product, addresses[0]) as first, Machine(product, addresses[1]) as second:
        first.ip(f"link add eth0 type veth peer name eth0 netns /proc/self/fd/{second.namespace}",
                 pass_fds=[second.namespace])
        for number, host in enumerate([first, second], 1):
            # The first address is not the device's, and is what a careless client would pick.
            host.ip(f"address add 198.51.100.{number}/24 dev eth0",
                    f"address add {host.address}/{'64 nodad' if ':' in host.address else 24} "
                    "dev eth0", "link set lo up", "link set eth0 up")
        wait_until(lambda: first.has_carrier() and second.has_carrier(), "the link")
        yield first, second


@pytest.fixture
def hosts(request, product, isolated_host):
    addresses = {"IPv4": ["192.0.2.1", "192.0.2.2"], "IPv6": ["2001:db8::1", "2001:db8::2"]}
    with joined(product, addresses[getattr(request, "param", "IPv4")]) as made:
        yield made


def assert_crossed(hosts, packets):
    for host in hosts:
        assert host.counters()["port_rcv_packets"] >= packets


@pytest.mark.parametrize("provider, endpoint", [("verbs", "MSG"), ("verbs;ofi_rxm", "RDM")])
def test_libfabric_offers_the_address_and_no_other(hosts, provider, endpoint):
    shown = hosts[0].run(["fi_info", "-v", "-p", provider, "-t", f"FI_EP_{endpoint}"]).stdout
    assert set(re.findall(r"src_addr: (\S+)", shown)) == {f"fi_sockaddr_in://{hosts[0].address}:0"}


def test_another_address_of_the_host_has_no_device(hosts):
    hosts[0].options += ["--explain"]
    refused = hosts[0].run("rping -s -a 198.51.100.1", status=None).stderr
    assert "No such device" in refused and "the device has only its --address" in refused


def fi_pingpong(hosts, endpoint, env=None):
    command = f"fi_pingpong -p verbs -e {endpoint} -c -I 10"
    with hosts[0].entered():
        server = hosts[0].serve(command, listening(PORT), env)
    client = hosts[1].run(f"{command} 198.51.100.1", env)
    rows = re.findall(r"^\S+ +10 +=10 ", client.stdout, re.M)
    assert len(rows) >= 3 and "verbatim:" not in client.stderr + server.wait().stderr
    assert_crossed(hosts, 10 * len(rows))


@pytest.mark.parametrize("endpoint", ["msg", "rdm"])
@pytest.mark.parametrize("hosts", ["IPv4", "IPv6"], indirect=True)
def test_libfabric(hosts, endpoint):
    fi_pingpong(hosts, endpoint)


def test_libfabric_between_loopback_addresses(product, isolated_host):
    with Host(product) as second:
        isolated_host.options = ["--address", "127.0.0.3"]
        second.options = ["--address", "127.0.0.4"]
        command = "fi_pingpong -p verbs -e rdm -c -I 10 -S 4096"
        server = isolated_host.serve(command, listening(PORT))
        second.run(f"{command} 127.0.0.1")
        server.wait()
        assert_crossed([isolated_host, second], 10)


@pytest.mark.conda
@pytest.mark.parametrize("endpoint", ["msg", "rdm"])
def test_newer_libfabric(hosts, conda, endpoint):
    fi_pingpong(hosts, endpoint, {"LD_LIBRARY_PATH": str(conda.parent / "lib")})


def collectives(hosts, compiler, launcher, env):
    """Two ranks on each host. We do the part of ssh, and start Hydra's proxies."""
    first = hosts[0]
    program = first.compile("collectives.c", compiler=compiler)
    halves = " : ".join(f"-n 2 {first.product.verbatim} run --fabric {host.fabric} "
                        f"--address {host.address} -- {program}" for host in hosts)
    places = ",".join(f"{host.address}:2" for host in hosts)
    ranks = first.start_plain(f"{launcher} -launcher manual -localhost {first.address} "
                              f"-hosts {places} {halves}", env)
    wait_until(lambda: "HYDRA_LAUNCH_END" in ranks.stdout or ranks.status is not None, "Hydra")
    for host, proxy in zip(hosts, re.findall("^HYDRA_LAUNCH: (.*)", ranks.stdout, re.M)):
        # A proxy gives its ranks the PCI tree that it sees itself.
        host.start(shlex.split(proxy))
    assert sorted(re.findall("^rank.*", ranks.wait().stdout, re.M)) == [
        f"rank {rank} of 4: correct" for rank in range(4)]
    for host in hosts:
        host.assert_traffic(messages=100, size=1 << 20)
    assert_crossed(hosts, 1000)


def test_mpich(hosts):
    """Debian 12 builds it on UCX, and other distributions on libfabric."""
    collectives(hosts, "mpicc.mpich", "mpiexec.mpich",
                {**UCX_ON_DEVICE, "UCX_TLS": "rc_v,self", "FI_PROVIDER": "verbs;ofi_rxm"})


@pytest.mark.conda
def test_mpich_over_libfabric(hosts, conda, monkeypatch):
    monkeypatch.setenv("MPICH_CC", "cc")
    collectives(hosts, conda / "mpicc", conda / "mpiexec",
                {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "verbs;ofi_rxm",
                 "LD_LIBRARY_PATH": str(conda.parent / "lib")})
