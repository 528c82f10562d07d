# SPDX-License-Identifier: BSD-2-Clause
"""What a user installs: the package, the manual page, the completion and the CTest recipe."""
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from clients import perftest
from harness import SOURCE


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
    host.executable = prefix / "bin/verbatim"
    assert perftest(host, "ib_send_bw") == [65536]
    loaded = re.findall(r"/\S*/lib(?:verbatim|ibverbs)\S*", host.run("cat /proc/self/maps").stdout)
    assert loaded and all(Path(path).is_relative_to(prefix) for path in loaded)
    for file in [host.executable, *prefix.glob("lib/**/*.so.1")]:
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


def recipe(language):
    return re.search(f"```{language}\n(.*?)```", (SOURCE / "docs/ci.md").read_text(), re.S)[1]


@pytest.fixture
def user(isolated_host):
    """Who has installed the product, and has it on PATH."""
    environment = isolated_host.environment
    environment["PATH"] = f"{isolated_host.product.prefix}/bin:{environment['PATH']}"
    return isolated_host


def test_the_failure_test(user):
    assert "sleep" not in recipe("sh")
    assert "link_downed" in user.start_plain(["bash", "-c", recipe("sh")]).wait().stdout


def test_the_pytest_recipe(user):
    (user.directory / "test_mine.py").write_text(recipe("python"))
    ran = user.start_plain("/usr/bin/python3 -m pytest -p pytest_verbatim --strict-markers",
                           {"PYTHONPATH": f"{user.product.prefix}/lib/python3/dist-packages"})
    assert "1 passed" in ran.wait().stdout
    assert not list(user.directory.glob("verbatim-test.*"))


def test_the_ctest_recipe(user):
    (user.directory / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.18)\nproject(mine C)\n{recipe('cmake')}"
        '''verbatim_add_test(NAME "a/b" COMMAND sh -c "ibv_devinfo | grep ACTIVE; s=$?; '''
        '''verbatim link down mlx5_0; exit $s")''')
    user.take(SOURCE / "examples/error-paths/echo.c").rename(user.directory / "my_test.c")
    for command in "cmake -B build", "cmake --build build":
        user.start_plain(command).wait()
    # The second time, the cable that the first has pulled is back.
    for tests, count in (".", 4), ("a/b", 1):
        ran = user.start_plain(["ctest", "--test-dir", "build", "--output-on-failure", "-R", tests])
        assert f"0 tests failed out of {count}" in ran.wait().stdout
    user.verbatim("counters --fabric build/plain.fabric --min bytes=512")
