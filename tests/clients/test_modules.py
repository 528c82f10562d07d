# SPDX-License-Identifier: BSD-2-Clause
"""Kernel modules, built against the installed product as a user would."""
import os
import re
import signal
import subprocess
import time

import pytest

from harness import SOURCE, wait_until

EXAMPLE = SOURCE / "examples/block-target"
MODULES = SOURCE / "tests/module/programs"


def output_of(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def flags_of(product, package):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(product.prefix / "lib/pkgconfig")}
    return output_of("pkg-config", "--cflags", "--libs", package, env=environment).split()


def build_module(product, name, *arguments, compiler="cc"):
    program = product.prefix / name
    output_of(compiler, "-g", "-Wall", "-Wextra", "-Werror", "-o", program, *arguments,
              *flags_of(product, "verbatim-kernel"))
    program.chmod(0o755)
    return program


def load(host, program, *arguments, **settings):
    """Starts a module with no launcher."""
    variables = {f"VERBATIM_{name.upper()}": value for name, value in settings.items()}
    return host.start_plain([program, *arguments], {"VERBATIM_FABRIC": host.fabric, **variables})


def await_log(module, text):
    wait_until(lambda: text in module.stderr or module.status is not None, text)
    assert module.status is None, str(module)
    return module


@pytest.fixture(scope="module")
def sample(product):
    return build_module(product, "sample", "-fsanitize=address,undefined", '-DKBUILD_MODNAME="m"',
                        MODULES / "base.c", MODULES / "sample.c")


def test_parameters_are_set_and_modules_loaded_in_order(host, sample):
    said = load(host, sample, "index=0x10", "random", "system=a b", "label=seven77", "time=4,-5",
                "dyndbg=+p", "--exit").wait().stderr
    assert said.splitlines() == ["base loaded", "m: 16 1 a b 'seven77' 2:4,-5", "m: debugging",
                                 "m: unloaded, in peace", "base unloaded"]
    assert "  index=1\n      A number.\n" in load(host, sample, "--help").wait().stdout


@pytest.mark.parametrize("argument, cause", [
    ("indx=1", "no parameter 'indx'"), ("index", "needs a value"), ("index=1x", "take '1x'"),
    ("index=4294967296", "out of range"), ("label=eight888", "label does not take"),
    ("time=1,2,3,4", "time does not take"), ("--wrote", "unrecognized option")])
def test_a_bad_argument_loads_nothing(host, sample, argument, cause):
    said = load(host, sample, argument).wait(2).stderr
    assert cause in said and "loaded" not in said


def test_a_module_that_fails_to_load_is_not_unloaded(host, sample):
    said = load(host, sample, "init-result=-19").wait(1).stderr.splitlines()
    assert said[2:] == [
        "sample: the module_init of sample.c failed with -19: No such device",
        "base unloaded"]


def test_files_are_written_and_read_in_order(host, sample):
    host.stdin = host.directory / "lines"
    host.stdin.write_text("two\r\n\r\nthree")
    module = load(host, sample, "--write", "sample/file=a=1", "--read", "/proc/sample/file",
                  "--write", "sample/file", "--read", "sample/file", "--exit").wait()
    assert re.findall("got (.*)", module.stderr) == ["a=1", "two", "three"]
    assert module.stdout == "4\n14\n"
    for option, cause in [("--write=sample/file=bad", "Invalid argument"),
                          ("--read=other", "No such file"), ("--read=sample", "Is a directory")]:
        said = load(host, sample, option).wait(1).stderr
        assert cause in said and "base unloaded" in said


@pytest.mark.parametrize("number, line", [(signal.SIGINT, "wait"), (signal.SIGTERM, "nothing")])
def test_a_signal_unloads(host, sample, number, line):
    module = await_log(load(host, sample, f"--write=sample/file={line}"), "got")
    os.kill(module.pid, number)
    assert "unloaded, in peace" in module.wait().stderr


def test_a_later_signal_ends_a_module_that_hangs(host, sample):
    module = await_log(load(host, sample, "--write=sample/file=hang"), "got")
    while module.status is None:
        os.kill(module.pid, signal.SIGTERM)
        time.sleep(0.1)
    assert module.status == -signal.SIGTERM and "unloaded" not in module.stderr


@pytest.mark.parametrize("compiler", ["cc", "clang"])
def test_every_header_compiles_before_and_after_the_c_librarys(product, tmp_path, compiler):
    top = product.prefix / "include/verbatim/kernel"
    linux = sorted(str(path.relative_to(top)) for path in top.rglob("*.h"))
    libc = ["errno.h", "fcntl.h", "net/if.h", "sched.h", "signal.h", "stdlib.h", "sys/stat.h"]
    for index, order in enumerate([linux + libc, libc + linux]):
        (tmp_path / f"{index}.c").write_text("".join(f"#include <{name}>\n" for name in order))
    build_module(product, "headers", "-O2", "-D_FORTIFY_SOURCE=2", *tmp_path.iterdir(),
                 MODULES / "sample.c", compiler=compiler)


@pytest.fixture(scope="module")
def example(product):
    """The block target and its client, built by CMake, under ASan."""
    build = product.prefix / "example"
    output_of("cmake", "-S", EXAMPLE, "-B", build, f"-DCMAKE_PREFIX_PATH={product.prefix}",
              "-DCMAKE_C_FLAGS=-g -fsanitize=address", umask=0o022)
    output_of("cmake", "--build", build, umask=0o022)
    return build / "block-target", build / "block-client"


def unload(target):
    os.kill(target.pid, signal.SIGTERM)
    said = target.wait().stderr
    assert "verbatim: check" not in said and "warning" not in said.lower(), said
    return said


def start_endless_client(host, client):
    endless = host.start([client, "127.0.0.1", 7471, 1_000_000])
    wait_until(lambda: "round 2" in endless.stdout or endless.status is not None, "two rounds")
    assert endless.status is None
    return endless


@pytest.mark.parametrize("link_layer, check", [("infiniband", "1"), ("ethernet", "0")])
def test_block_target_outlives_a_killed_client(host, example, link_layer, check):
    host.options += ["--link-layer", link_layer]
    target = await_log(load(host, example[0], link_layer=link_layer, check=check), "listening")
    start_endless_client(host, example[1]).kill()
    assert "round 3: 256 blocks" in host.run([example[1], "127.0.0.1", 7471, 3]).stdout
    last = start_endless_client(host, example[1])
    assert "served" in unload(target)
    assert "failed" in last.wait(1).stderr
    host.assert_traffic(size=10 << 20)


def test_block_target_lets_an_adapter_go_and_takes_the_next(host, example):
    target = await_log(load(host, example[0], "addr=0.0.0.0", check="1"), "listening")
    client = start_endless_client(host, example[1])
    host.command("unplug mlx5_0")
    client.wait(1)
    host.command("plug mlx5_0")
    wait_until(lambda: not host.run([example[1], "127.0.0.1", 7471, 1], status=None).status,
               "the target to take the adapter")
    unload(target)


def test_block_target_is_clean_under_tsan(host, product, example):
    program = build_module(product, "tsan-target", "-fsanitize=thread", EXAMPLE / "target.c")
    target = await_log(load(host, program), "listening")
    start_endless_client(host, example[1]).kill()
    start_endless_client(host, example[1])
    unload(target)


@pytest.mark.parametrize("call", [
    "kmalloc,nth=1", "kmalloc,nth=3", "kmalloc,nth=5", "kmalloc,nth=6", "ib_alloc_pd",
    "ib_create_srq", "ib_dma_map_single,nth=9", "ib_post_srq_recv,nth=3", "rdma_create_id",
    "rdma_listen", "ib_cq_pool_get", "rdma_create_qp", "rdma_accept", "rdma_rw_ctx_init,nth=2",
    "rdma_rw_ctx_post,nth=9", "ib_post_send,nth=9"])
def test_a_failing_call_takes_the_error_path_and_leaks_nothing(host, example, call):
    target = load(host, example[0], fault=f"call:name={call}", check="1", explain="1")
    wait_until(lambda: "listening" in target.stderr or target.status is not None, "the target")
    if target.status is None:
        assert "failed" in host.run([example[1], "127.0.0.1", 7471, 1], status=1).stderr
        unload(target)
    else:
        assert target.status == 1 and "failed with -12" in target.stderr
        assert "Sanitizer" not in target.stderr and "verbatim: check" not in target.stderr
    assert "on purpose, by the fault call:" in target.stderr


def test_the_plain_package_leaves_linuxs_names_to_the_program(host, product):
    source = host.directory / "own_names.c"
    manual = (SOURCE / "docs/kernel-verbs.md").read_text()
    source.write_text("struct list_head { int a; }; struct device { int b; }; int min, current;\n"
                      + re.search(r"```c\n(#include <verbatim/.*?)```", manual, re.S)[1])
    load(host, host.compile(source, flags_of(product, "verbatim"))).wait()


def declared_in(paths):
    text = re.sub(r"\\\n", "", "".join(path.read_text() for path in paths))
    return set(re.findall(r"^(?!static|typedef)\w[\w *]*?(\w+)\(", text, re.M))


def test_what_the_headers_declare_is_exported_and_documented(product):
    include = product.prefix / "include/verbatim"
    verbs = declared_in(include.glob("*.h"))
    symbols = output_of("nm", "-D", "--defined-only", product.prefix / "lib/libverbatim.so")
    assert set(re.findall(r"(\w+)@@VERBATIM_1\.\d", symbols)) == verbs
    manual = (SOURCE / "docs/kernel-verbs.md").read_text()
    names = verbs | declared_in(include.glob("kernel/rdma/*.h"))
    assert [name for name in names if f"`{name.lstrip('_')}`" not in manual] == []
