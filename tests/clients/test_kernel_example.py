# SPDX-License-Identifier: BSD-2-Clause
"""The installed kernel API, as a user builds against it: the block target, under ASan."""
import os
import re
import subprocess

import pytest

from harness import SOURCE, wait_until

EXAMPLE = SOURCE / "examples/block-target"


def output_of(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def build_with_cmake(host):
    build = host.directory / "build"
    output_of("cmake", "-S", EXAMPLE, "-B", build, f"-DCMAKE_PREFIX_PATH={host.product.prefix}",
              "-DCMAKE_C_FLAGS=-g -fsanitize=address")
    output_of("cmake", "--build", build)
    return host.take(build / "block-target"), host.take(build / "block-client")


def build_with_pkg_config(host):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(host.product.prefix / "lib/pkgconfig")}
    flags = output_of("pkg-config", "--cflags", "--libs", "verbatim", env=environment)
    return (host.compile(EXAMPLE / "target.c", f"-fsanitize=address {flags}"),
            host.compile(EXAMPLE / "client.c", "-libverbs"))


@pytest.mark.parametrize("build, link_layer",
                         [(build_with_cmake, "infiniband"), (build_with_pkg_config, "ethernet")])
def test_block_target_outlives_a_killed_client(host, build, link_layer):
    target_program, client_program = build(host)
    host.options += ["--link-layer", link_layer]
    target = host.start_plain([target_program, "socket", 2],
                              {"VERBATIM_FABRIC": host.fabric, "VERBATIM_LINK_LAYER": link_layer})
    wait_until(lambda: "listening" in target.stdout or target.status is not None, "the target")

    killed = host.start([client_program, "socket", 1_000_000])
    wait_until(lambda: "round 2" in killed.stdout or killed.status is not None, "two rounds")
    assert killed.status is None
    killed.kill()

    assert "round 3: 256 blocks" in host.run([client_program, "socket", 3]).stdout
    assert "served" in target.wait().stdout
    assert "not drained" not in target.stderr
    host.assert_traffic(size=10 << 20)


def test_what_the_headers_declare_is_exported_and_documented(product):
    headers = "".join(path.read_text() for path in (product.prefix / "include/verbatim").iterdir())
    declared = set(re.findall(r"^(?!static|typedef)\w[\w *]*?(\w+)\(", headers, re.M))
    symbols = output_of("nm", "-D", "--defined-only", product.prefix / "lib/libverbatim.so")
    assert set(re.findall(r"(\w+)@@VERBATIM_1\.0", symbols)) == declared
    manual = (SOURCE / "docs/kernel-verbs.md").read_text()
    assert [name for name in declared if f"`{name.lstrip('_')}`" not in manual] == []
