# SPDX-License-Identifier: BSD-2-Clause
"""conda-forge's builds: newer than Debian's, and bound to their own libraries by DT_RPATH."""
import pytest

from clients import fi_pingpong, pingpong, ucx_perftest
from symbols import LIBRARIES, public_symbols

pytestmark = pytest.mark.conda


@pytest.mark.parametrize("library", LIBRARIES)
def test_symbols(product, conda, library):
    theirs = public_symbols(conda.parent / "lib" / library)
    assert theirs - public_symbols(product.libraries / library) == set()


def test_devinfo(host, conda):
    shown = host.run(f"{conda}/ibv_devinfo -v").stdout
    assert "mlx5_0" in shown and "PORT_ACTIVE" in shown


@pytest.mark.parametrize("command", ["rc_pingpong -c", "rc_pingpong -c -N", "rc_pingpong -c -e",
                                     "uc_pingpong -c", "ud_pingpong -c", "srq_pingpong -c",
                                     "xsrq_pingpong"])
def test_pingpong(host, conda, command):
    pingpong(host, f"{conda}/ibv_{command}")


@pytest.mark.parametrize("link_layer", ["infiniband", "ethernet"])
@pytest.mark.parametrize("test, size", [("tag_lat", 8), ("tag_bw", 1 << 20)])
@pytest.mark.parametrize("transport", ["rc_v", "ud_v"])
def test_ucx(host, conda, transport, test, size, link_layer):
    host.options += ["--link-layer", link_layer]
    ucx_perftest(host, transport, test, size, conda / "ucx_perftest")


@pytest.mark.parametrize("endpoint", ["msg", "rdm"])
def test_libfabric(isolated_host, conda, endpoint):
    """conda-forge has no fi_pingpong, so Debian's runs on its library."""
    env = {"LD_LIBRARY_PATH": str(conda.parent / "lib")}
    assert "libfabric: 2." in isolated_host.run("fi_info --version", env).stdout
    fi_pingpong(isolated_host, endpoint, env)
