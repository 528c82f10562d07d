# SPDX-License-Identifier: BSD-2-Clause
"""Fixtures of the tests that run whole programs. clients/harness.py does the work."""
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("clients", "harness", "machine", "pytest_verbatim", "suite")
pytest_plugins = ["pytest_verbatim"]

import harness  # noqa: E402 (the rewriting must be asked for first)


def pytest_addoption(parser):
    parser.addoption("--build", default=harness.SOURCE / "build", help="the build tree to test")
    parser.addoption("--slow", action="store_true", help="also run the slow tests")
    parser.addoption("--conda", help="an environment with conda-forge's rdma-core, UCX, libfabric")


def pytest_collection_modifyitems(config, items):
    for mark in "conda", "slow":
        if not config.getoption(f"--{mark}"):
            items[:] = [item for item in items if not item.get_closest_marker(mark)]


@pytest.fixture(scope="session")
def product(pytestconfig, own_tmp):
    """The build, installed where any user can reach it."""
    with tempfile.TemporaryDirectory(prefix="verbatim-test.") as prefix:
        yield harness.Product(Path(pytestconfig.getoption("--build")).resolve(), Path(prefix))


@pytest.fixture(scope="session")
def verbatim_executable(product):
    """For the plugin's `fabric`."""
    return product.verbatim


@pytest.fixture(scope="session")
def own_network():
    """Whether the tests have a network namespace, with nothing but loopback, to themselves."""
    return harness.enter_own_network()


@pytest.fixture(scope="session", autouse=True)
def own_tmp(pytestconfig, own_network):
    """Whether they have /tmp to themselves. An ordinary user gains the right with the network."""
    needed = [harness.SOURCE, tempfile.gettempdir(), pytestconfig.getoption("--build"),
              pytestconfig.getoption("--conda")]
    return harness.enter_own_tmp([Path(path).resolve() for path in needed if path])


@pytest.fixture
def host(product, own_tmp):
    with harness.Host(product) as made:
        yield made
    # The next test may run its programs as another user.
    for left in filter(Path.is_file, harness.TMP.iterdir() if own_tmp else []):
        left.unlink()


@pytest.fixture
def isolated_host(host, own_network):
    """A host for clients that choose an interface by themselves."""
    if not own_network:
        pytest.skip("this machine does not allow a network namespace")
    return host


@pytest.fixture(scope="session")
def conda(pytestconfig):
    """The directory of conda-forge's programs."""
    return Path(pytestconfig.getoption("--conda")).resolve() / "bin"
