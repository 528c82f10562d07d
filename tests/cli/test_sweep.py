# SPDX-License-Identifier: BSD-2-Clause
"""verbatim sweep."""
import os
import pty
import re
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import SOURCE, wait_until

ECHO = SOURCE / "examples/error-paths/echo.c"
# The calls that the example makes, as its source has them.
CALLS = 17


@pytest.fixture
def user(host):
    host.environment["PATH"] = f"{host.product.prefix}/bin:{host.environment['PATH']}"
    yield host
    assert not list(host.directory.glob("verbatim-sweep.*"))


def sweep(user, *arguments, status):
    return user.verbatim(["sweep", *arguments], status=status)


def findings(ran):
    """Maps each --fault to the first two lines on it."""
    found = re.findall(r"^(\w.*\n .*)\n +verbatim run .*--fault (\S+) --", ran.stdout, re.M)
    return {fault: text for text, fault in found}


def source_line(site):
    file, offset = re.search(r" at (/\S+)\+(0x[0-9a-f]+)", site).groups()
    place = subprocess.check_output(["addr2line", "-e", file, offset], text=True)
    path, number = re.match(r"(.*):(\d+)", place).groups()
    return Path(path).read_text().splitlines()[int(number) - 1]


def is_running(pid):
    return Path(f"/proc/{pid}").exists()


def test_the_planted_mistakes_are_found_and_no_others(user):
    program = user.compile(ECHO, "-DPLANTED -libverbs")
    ran = sweep(user, "--timeout=3s", "--jobs=2", "--junit=report.xml", program, status=1)
    found = findings(ran)
    crash, hang = "call:name=ibv_reg_mr,nth=1", "call:name=ibv_query_qp,nth=1"
    assert set(found) == {crash, hang} and ran.stderr == ""
    assert found[crash].startswith("crashed: echo died of SIGSEGV")
    assert found[hang].startswith("hung: echo still ran after 3 s")
    assert "ibv_query_qp(" in source_line(found[hang])
    assert ran.stdout.endswith(f"{CALLS + 1} runs: {CALLS - 1} passed, 2 failed\n")
    repeat = re.search(f"verbatim run .*{crash}.*", ran.stdout)[0]
    user.start_plain(repeat, {"VERBATIM_FABRIC": str(user.fabric)}).wait(-signal.SIGSEGV)

    [suite] = ElementTree.parse(user.directory / "report.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == (str(CALLS + 1), "2")
    assert {case.get("name") for case in suite if case.find("failure") is not None} == set(found)


def test_the_mended_example_has_none(user):
    ran = sweep(user, user.compile(ECHO, "-libverbs"), status=0)
    assert ran.stdout == f"{CALLS + 1} runs: {CALLS + 1} passed, 0 failed\n"


def test_completions(user):
    program = user.compile(ECHO, "-DPLANTED -libverbs")
    found = findings(sweep(user, "--completions", "--limit=1", "--timeout=2s", "--jobs=2", program,
                           status=1))
    assert sorted("opcode=recv" in fault for fault in found) == [False, True]
    assert all("ibv_create_qp(" in source_line(text) for text in found.values())


MAIN = """#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) { %s; return 0; }"""


def program_of(user, body, flags=""):
    (user.directory / "small.c").write_text(MAIN % body)
    return user.compile(user.directory / "small.c", f"{flags} -libverbs")


@pytest.mark.parametrize("parent", [
    ["sh", "-c", "./small & wait"],
    ["bash", "-c", "./small || true"],
    ["python3", "-c", "import subprocess; subprocess.run('./small')"],
    ["python3", "-c", "import os; os.system('exec ./small')"],
    ["sh", "-c", "(./small &) | cat"],
])
def test_a_crash_that_the_parent_passes_over(user, parent):
    program_of(user, "if (!ibv_get_device_list(NULL)) abort()")
    [text] = findings(sweep(user, "--", *parent, status=1)).values()
    assert "died of SIGABRT" in text


def test_a_crash_that_asan_turns_into_an_exit(user):
    program = program_of(user, "return !*ibv_get_device_list(NULL)", "-fsanitize=address")
    assert "crashed" in sweep(user, program, status=1).stdout


def test_each_process_has_its_turn(user):
    program = program_of(user, "if (!ibv_get_device_list(NULL) && argc > 1) abort()")
    program.rename(user.directory / "1,a b;*")
    ran = sweep(user, "--", "sh", "-c", "'./1,a b;*'; '../'${PWD##*/}'/1,a b;*' careless",
                status=1)
    [fault] = findings(ran)
    assert "instance=2" in fault and "3 runs" in ran.stdout
    repeat = re.search("verbatim run .*", ran.stdout)[0]
    user.start_plain(repeat, {"VERBATIM_FABRIC": str(user.fabric)}).wait(None)
    assert user.processes[-1].status in (-signal.SIGABRT, 128 + signal.SIGABRT)


def test_an_inner_run_with_faults_of_its_own_is_swept_too(user):
    program = program_of(user, "if (!ibv_get_device_list(NULL)) abort()")
    sweep(user, "--", "verbatim", "run", "--fault", "drop", program, status=1)


def test_an_error_of_the_check(user):
    source = ECHO.read_text().replace("if (!destroy_objects(&echo) || !good)", """
        if (!good && echo.qp && echo.qp->state == IBV_QPS_RTS) {
            struct ibv_sge in = { (uintptr_t)echo.buffer, 1, echo.mr->lkey };
            ibv_post_recv(echo.qp, &(struct ibv_recv_wr){ .sg_list = &in, .num_sge = 1 }, NULL);
            return ibv_dereg_mr(echo.mr) + 1;
        }
        if (!destroy_objects(&echo) || !good)""")
    (user.directory / "early.c").write_text(source)
    program = user.compile(user.directory / "early.c", "-libverbs")
    [text] = findings(sweep(user, "--limit=1", program, status=1)).values()
    assert text.startswith("check error: early: region in use")
    sweep(user, "--limit=1", "--check=0", program, status=0)


@pytest.mark.parametrize("command, status, said", [
    ("true", 2, "nothing to fail"),
    ("sh -c 'ibv_devices; echo the cause; exit 3'", 2, "the cause"),
    ("no-such-program", 127, "not found"),
])
def test_a_sweep_that_would_prove_nothing_fails(user, command, status, said):
    assert said in user.verbatim(f"sweep -- {command}", status=status).stderr


def test_each_run_has_a_new_fabric(user):
    script = ("ibv_devinfo; echo $VERBATIM_FABRIC $(cat /sys/class/infiniband/*/ports/1/state) "
              ">>seen; verbatim link down mlx5_0")
    sweep(user, "--", "sh", "-c", script, status=0)
    seen = (user.directory / "seen").read_text().splitlines()
    assert len(set(seen)) == len(seen) > 3 and all(line.endswith("ACTIVE") for line in seen)


def test_a_fault_that_is_not_reached_is_told(user):
    ran = sweep(user, "--", "sh", "-c", "! mkdir once || ibv_devices", status=0)
    assert "1 passed, 0 failed, 1 did not come to their fault" in ran.stdout


def test_any_output_stays_text(user):
    program = program_of(user, r"""if (ibv_get_device_list(NULL)) return 0;
        for (int i = 0; i < 30000; i++) putchar(i);
        printf("\n</system-out>]]>&\033[2J\xff end\n"); fflush(stdout); abort()""")
    ran = sweep(user, "--junit=report.xml", program, status=1)
    assert "\033" not in ran.stdout and " end\n" in ran.stdout
    output = ElementTree.parse(user.directory / "report.xml").find(".//system-out").text
    assert "</system-out>]]>&" in output


@pytest.mark.parametrize("number", [0, signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left(user, number):
    script = "ibv_devices; setsid sh -c 'sleep 600 & echo $! >>pids'; "
    # A job in a script's background inherits SIGINT as ignored.
    process = user.start_plain(["env", "--default-signal", "verbatim", "sweep", "--", "sh", "-c",
                                script + ("sleep 600" if number else "true")])
    pids = user.directory / "pids"
    wait_until(lambda: pids.exists() and pids.read_text(), "the daemon")
    os.killpg(process.pid, number)
    process.wait(-number)
    if number == signal.SIGKILL:
        wait_until(lambda: not list(user.directory.glob("verbatim-sweep.*")), "the supervisor")
    assert not any(map(is_running, pids.read_text().split()))


def test_a_server_and_its_client(user):
    script = ("rping -s -p 7174 -C 1 & verbatim wait --listen 7174 --pid $! && "
              "rping -c -a 127.0.0.1 -p 7174 -C 1")
    ran = sweep(user, "--completions", "--limit=1", "--timeout=5s", "--jobs=4", "--junit=all.xml",
                "--check=0", "--", "sh", "-c", script, status=None)
    names = [case.get("name") for case in ElementTree.parse(user.directory / "all.xml").iter()]
    for instance in 1, 2:
        assert any(f"process=rping,instance={instance}" in (name or "") for name in names), ran


def test_progress_shows_on_a_terminal(user):
    ours, theirs = pty.openpty()
    subprocess.run([user.product.verbatim, "sweep", "ibv_devices"], stderr=theirs, check=True,
                   stdout=subprocess.DEVNULL, env=user.environment)
    assert "1 of 2 runs" in os.read(ours, 1000).decode()
    os.close(ours)
    os.close(theirs)
