# SPDX-License-Identifier: BSD-2-Clause
"""What a user installs: the package, the manual page, the completion and the CTest recipe."""
import re
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from clients import perftest
from harness import PROGRAMS, SOURCE


def output(*command):
    return subprocess.check_output(command, text=True)


@pytest.fixture(scope="module")
def package(product, tmp_path_factory):
    directory = tmp_path_factory.mktemp("package")
    output("cpack", "--config", product.build / "CPackConfig.cmake", "-B", directory)
    (deb,) = directory.glob("verbatim_*.deb")
    return deb


def test_the_package_leaves_the_system_libraries_alone(package):
    paths = [Path(line.split()[5]) for line in output("dpkg-deb", "-c", package).splitlines()
             if not line.startswith("d")]
    assert Path("usr/lib/verbatim/libibverbs.so.1") in paths
    assert [path for path in paths if "verbatim" not in str(path).lower()] == []
    assert re.fullmatch(r"libc6 \(>= [\d.]+\)\n", output("dpkg-deb", "-f", package, "Depends"))
    assert output("dpkg-deb", "-f", package, "Provides", "Replaces", "Conflicts").strip() == ""


def test_the_package_runs_perftest_without_the_checkout(host, package):
    output("dpkg-deb", "-x", package, host.directory / "root")
    prefix = host.directory / "root/usr"
    host.product = SimpleNamespace(verbatim=prefix / "bin/verbatim")
    assert perftest(host, "ib_send_bw") == [65536]
    loaded = re.findall(r"/\S*/lib(?:verbatim|ibverbs)\S*", host.run("cat /proc/self/maps").stdout)
    assert loaded and all(Path(path).is_relative_to(prefix) for path in loaded)
    for file in [host.product.verbatim, *prefix.glob("lib/**/*.so.1")]:
        for paths in re.findall(r"R(?:UN)?PATH +(.*)", output("objdump", "-p", file)):
            assert all(path.startswith("$ORIGIN") for path in paths.split(":")), file


def test_the_manual_page_has_all_that_help_has(host):
    page = host.product.prefix / "share/man/man1/verbatim.1"
    shown = host.start_plain(["groff", "-man", "-ww", "-Tascii", "-P-cbou", page]).wait()
    assert shown.stderr == ""
    names = re.findall(r"--[a-z-]+|VERBATIM_\w+|(?<=  )verbatim \w+", host.verbatim("-h").stdout)
    assert names and [name for name in names if name not in shown.stdout] == []


@pytest.mark.parametrize("typed, offered", [
    ("do", "doctor"),
    ("--v", "--version"),
    ("run --mo", "--model"),
    ("run --model ''", "mlx5 generic"),
    ("env --link-layer = e", "ethernet"),
    ("run --explain --qu", "--quiet"),
    ("run --fault dro", "drop"),
    ("run --seed ''", ""),
    ("inject cle", "clear"),
    ("status --j", "--json"),
    ("top --j", ""),
    ("frob --qu", "--quiet"),
    ("run --quiet -- ibv_devin", "ibv_devinfo"),
])
def test_completion(host, typed, offered):
    script = host.product.prefix / "share/bash-completion/completions/verbatim"
    ran = host.start_plain(["bash", "-uc", f"""
        . {shlex.quote(str(script))}
        COMP_WORDS=(verbatim {typed})
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _verbatim verbatim "${{COMP_WORDS[-1]}}"
        echo "${{COMPREPLY[@]}}" """]).wait()
    assert (set(ran.stdout.split()), ran.stderr) == (set(offered.split()), "")


def test_the_ctest_recipe(host):
    recipe = re.search(r"```cmake\n(.*?)```", (SOURCE / "docs/ci.md").read_text(), re.S)[1]
    (host.directory / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.18)\nproject(mine C)\n{recipe}")
    host.take(PROGRAMS / "open_device.c").rename(host.directory / "my_test.c")
    host.take(PROGRAMS / "loop.h")
    host.environment["PATH"] = f"{host.product.prefix}/bin:{host.environment['PATH']}"
    for command in ("cmake -B build", "cmake --build build",
                    "ctest --test-dir build --no-tests=error --output-on-failure"):
        host.start_plain(command).wait()
    assert (host.directory / "build/my_test.fabric").is_dir()
