# SPDX-License-Identifier: BSD-2-Clause
"""Tools with a handler for SIGSEGV see the program's faults, and none of the device's."""
import signal

import pytest

TWO_ERRORS = "local protection error\n" * 2
KILLED = -signal.SIGSEGV


@pytest.mark.parametrize("compiler, flags, status, report", [
    ("gcc", "-fsanitize=address", 1, "AddressSanitizer: SEGV"),
    ("gcc", "-fsanitize=thread", 66, "ThreadSanitizer: SEGV"),
    ("clang", "-fsanitize=address", 1, "AddressSanitizer: SEGV"),
    ("clang", "-fsanitize=thread", 66, "ThreadSanitizer: SEGV"),
    ("gcc", "-Wl,--no-as-needed -l:libucs.so.0", KILLED, "Caught signal 11"),
], ids=["gcc-asan", "gcc-tsan", "clang-asan", "clang-tsan", "ucx"])
def test_a_library_that_comes_first(host, compiler, flags, status, report):
    ran = host.run([host.compile("lose_memory.c", f"-libverbs {flags}", compiler)], status=status)
    assert ran.stdout == TWO_ERRORS and report in ran.stderr


def test_valgrind(host):
    ran = host.run(["valgrind", "--leak-check=no", host.compile("lose_memory.c", "-libverbs")],
                   status=KILLED)
    assert ran.stdout == TWO_ERRORS
    assert "crash (lose_memory.c" in ran.stderr.partition("default action of signal 11")[2]
    assert "ERROR SUMMARY: 0 errors" in ran.stderr


def test_gdb(host):
    ran = host.run(["gdb", "-batch", "-ex", "handle SIGSEGV nostop noprint", "-ex", "run",
                    host.compile("lose_memory.c", "-libverbs")])
    assert TWO_ERRORS in ran.stdout and "terminated with signal SIGSEGV" in ran.stdout


def test_pythons_faulthandler(host):
    library = host.compile("lose_memory.c", "-shared -fPIC -libverbs")
    ran = host.run(["/usr/bin/python3", "-uc", f"""if True:
        import ctypes, faulthandler, subprocess
        library = ctypes.CDLL("{library}")
        for change in 2 * [faulthandler.enable, faulthandler.disable] + [faulthandler.enable]:
            change()
            print(library.send_from_lost_memory(), end="")
        subprocess.run("true")
        library.crash()"""], status=KILLED)
    assert ran.stdout == "44444"  # IBV_WC_LOC_PROT_ERR
    assert ran.stderr.count("Fatal Python error: Segmentation fault") == 1


@pytest.mark.parametrize("flags", ["", "-fsanitize=address", "-fsanitize=thread"])
def test_a_kernel_client_without_the_launcher(host, flags):
    prefix = host.product.prefix
    program = host.compile("kernel_client.c", f"{flags} -I{prefix}/include -L{prefix}/lib "
                           f"-Wl,-rpath,{prefix}/lib -lverbatim")
    assert host.start_plain([program], {"VERBATIM_FABRIC": host.fabric}).wait().stdout == TWO_ERRORS
    assert (host.directory / "log").read_text().count("local protection error") == 2


def test_libraries_that_come_by_dlopen_alone(host):
    library = host.compile("lose_memory.c", "-shared -fPIC -libverbs")
    environment = {"VERBATIM_FABRIC": host.fabric, "LD_LIBRARY_PATH": host.product.libraries}
    ran = host.start_plain(["/usr/bin/python3", "-c", f"""if True:
        import ctypes, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGSEGV])
        print(ctypes.CDLL("{library}").send_from_lost_memory(),
              *signal.pthread_sigmask(signal.SIG_BLOCK, []))"""], environment).wait()
    assert ran.stdout == f"4 {signal.SIGSEGV}\n"
