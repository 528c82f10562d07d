# SPDX-License-Identifier: BSD-2-Clause
"""The verbatim command: what it passes on, and how it refuses bad input."""
import re
import shutil
import signal

import pytest

from clients import pingpong
from harness import SOURCE, wait_until


def only_line(process):
    assert process.stdout == ""
    (line,) = process.stderr.splitlines()
    assert line.startswith("verbatim: ")
    return line


def test_version(host):
    assert re.fullmatch(r"verbatim \d+\.\d+\.\d+\n", host.verbatim("--version").stdout)


@pytest.mark.parametrize("arguments", ["--help", "-h", "help"])
def test_help(host, arguments):
    shown = host.verbatim(arguments).stdout
    assert all(f"verbatim {name}" in shown for name in ("run", "env", "doctor", "counters"))
    assert max(map(len, shown.splitlines())) <= 80


def test_each_subcommand_has_its_own_help_and_all_is_in_the_docs(host):
    manual = (SOURCE / "docs/command.md").read_text()
    general = host.verbatim("-h").stdout
    helps = {name: host.verbatim([name, "--help"]).stdout
             for name in re.findall(r"^  verbatim ([a-z]+)", general, re.M)}
    for name, shown in helps.items():
        assert shown.startswith(f"Usage: verbatim {name}") and f"verbatim {name}" in manual
        assert max(map(len, shown.splitlines())) <= 80
    names = re.findall(r"--[a-z-]+|VERBATIM_\w+", general + "".join(helps.values()))
    assert names and [name for name in names if name not in manual] == []
    assert "--junit" in helps["sweep"] and "--junit" not in helps["run"]
    assert "--fault" in helps["run"] and "--capture" not in helps["status"]
    assert host.verbatim("help wait").stdout == helps["wait"]
    assert host.verbatim("env --model generic -h").stdout == helps["env"]


@pytest.mark.parametrize("arguments, named", [
    ("", "verbatim run"),
    ("frob", "'frob'"),
    ("--model generic run true", "'--model'"),
    ("run", "COMMAND"),
    ("run --share no-such-group true", "no such group"),
    ("sweep", "COMMAND"),
    ("sweep --jobs 0 true", "--jobs"),
    ("sweep --timeout soon true", "--timeout"),
    ("sweep --junit missing/report.xml true", "missing/report.xml"),
    ("sysfs", "DIR"),
    ("wait", "--listen"),
    ("wait --listen 65536", "65535"),
    ("wait --listen 127.0.0.1:80", "the port alone"),
    ("wait --traffic much", "--traffic"),
    ("run --", "COMMAND"),
    ("run --modle generic -- true", "'--modle'"),
    ("run -x true", "'-x'"),
    ("run --model", "mlx5|generic"),
    ("run --model -- true", "mlx5|generic"),
    ("run --model mlx4 -- true", "'mlx4': use one of mlx5|generic"),
    ("run --model 'a\nb' -- true", "--model"),
    ("run --link-layer= -- true", "infiniband|ethernet"),
    ("run --explain=maybe -- true", "--explain"),
    ("run --fabric '' -- true", "--fabric"),
    ("run --address localhost -- true", "--address 'localhost'"),
    ("run --address 0.0.0.0 -- true", "--address"),
    ("run --address ff02::1 -- true", "--address"),
    ("run --address 127.0.0.2 --link-layer infiniband -- true", "--link-layer"),
    ("env extra", "'extra'"),
    ("doctor --link-layer iwarp", "infiniband|ethernet"),
])
def test_bad_arguments(host, arguments, named):
    assert named in only_line(host.verbatim(arguments, status=2))


def test_bad_variable(host):
    refused = host.verbatim("run -- true", {"VERBATIM_MODEL": "mlx4"}, status=2)
    assert "VERBATIM_MODEL 'mlx4'" in only_line(refused)


def test_bad_variable_set_later_hides_the_device_and_says_why(host):
    listed = host.run("env VERBATIM_LINK_LAYER=iwarp ibv_devices", status=None)
    assert "mlx5_0" not in listed.stdout and "VERBATIM_LINK_LAYER 'iwarp'" in listed.stderr


def test_an_option_wins_over_its_variable(host):
    host.options += ["--model=Generic"]
    assert "vb0" in host.run("ibv_devices", {"VERBATIM_MODEL": "mlx4"}).stdout


def test_missing_command(host):
    assert "no-such-program" in only_line(host.run("no-such-program", status=127))


def test_missing_command_with_a_closed_directory_on_the_path(host):
    closed = host.directory / "closed"
    closed.mkdir(mode=0)
    refused = host.run("no-such-program", {"PATH": f"{closed}:/usr/bin"}, status=None)
    closed.rmdir()
    assert refused.status == 127 and "not found" in only_line(refused)


def test_command_that_is_not_executable(host):
    assert "/etc/passwd" in only_line(host.run("/etc/passwd", status=126))
    assert "passwd" in only_line(host.run("passwd", {"PATH": "/etc"}, status=126))


def test_arguments_and_status_pass_through(host):
    ran = host.run(["sh", "-c", 'printf "[%s]" "$@"; exit 42', "sh", "--help", "", "a b"],
                   status=42)
    assert (ran.stdout, ran.stderr) == ("[--help][][a b]", "")


def test_the_command_takes_over_the_process(host):
    shell = host.start(["sh", "-c", "echo $$; exec sleep 60"])
    wait_until(lambda: shell.stdout, "the shell")
    assert int(shell.stdout) == shell.pid
    shell.popen.terminate()
    shell.wait(-signal.SIGTERM)


def test_a_program_without_rdma_is_left_alone(host):
    assert host.run("ls /proc/self/fd /proc/self/task").stdout.count("\n") == \
        host.start_plain("ls /proc/self/fd /proc/self/task").wait().stdout.count("\n")
    assert list(host.fabric.iterdir()) == []


def test_the_users_loader_variables_are_kept_and_nesting_adds_nothing(host):
    mine = {"LD_PRELOAD": "libm.so.6", "LD_LIBRARY_PATH": "/opt", "ASAN_OPTIONS": "verbosity=0"}
    once = host.run(["printenv", *mine], mine).stdout
    assert all(value in line.split(":") for value, line in zip(mine.values(), once.splitlines()))
    assert host.run([host.product.verbatim, "run", "printenv", *mine], mine).stdout == once


def test_env_gives_a_shell_the_device(host):
    fabric = "it's $(here)"
    script = 'eval "$("$0" env --model generic --fabric "$1")"; cd /; ibv_devices'
    shell = host.start_plain(["sh", "-c", script, host.product.verbatim, fabric]).wait()
    assert "vb0" in shell.stdout
    assert list((host.directory / fabric).iterdir())


@pytest.mark.parametrize("name", ["moved", "with a space"])
def test_the_installed_tree_can_be_moved_and_linked_to(host, name):
    shutil.copytree(host.product.prefix, host.directory / name, symlinks=True)
    (host.directory / "link").symlink_to(f"{name}/bin/verbatim")
    ran = host.start_plain(["./link", "run", "--fabric", host.fabric, "sh", "-c",
                            "ibv_devices; cat /proc/self/maps"]).wait()
    assert "mlx5_0" in ran.stdout and ran.stderr == ""
    assert f"{name}/lib/libverbatim.so" in ran.stdout
    assert str(host.product.prefix) not in ran.stdout


def test_a_broken_installation_is_named(host):
    shutil.copytree(host.product.prefix, host.directory / "copy", symlinks=True)
    (host.directory / "copy/lib/verbatim/librdmacm.so.1").unlink()
    refused = host.start_plain(f"copy/bin/verbatim run --fabric {host.fabric} true").wait(2)
    assert "librdmacm.so.1" in only_line(refused)


def test_a_new_fabric_has_counted_nothing(fabric):
    assert set(fabric.counters().values()) == {0}


@pytest.mark.parametrize("arguments", ["status", "status --json", "counters", "inject drop",
                                       "status --hosts 2", "counters --share 0"])
def test_looking_at_a_fabric_makes_none(host, arguments):
    ran = host.command(arguments, status=2)
    assert "does not exist" in ran.stderr and ran.stdout == ""
    assert list(host.directory.iterdir()) == []


def test_counters_can_assert(host):
    host.run("true")
    missed = host.command("counters --min bytes=1", 1)
    assert "bytes is 0, and should be at least 1" in missed.stderr
    pingpong(host, "ibv_rc_pingpong -s 1024", iterations=2)
    host.command("counters --min bytes=4KiB,port_rcv_packets=4 --max bytes=4096")
    host.command("counters --min bytes=4097 --min port_rcv_packets=4", 1)
    host.command("counters --max port_rcv_bytes=4095", 1)
    for bad in "bites=1", "bytes", "bytes=-1", "":
        assert host.command(["counters", "--min", bad], 2).stdout == ""


def test_doctor_opens_the_device(host):
    report = host.verbatim(f"doctor --fabric {host.fabric}").stdout
    assert re.search(r"^ok +device +mlx5_0", report, re.M) and "broken" not in report


def test_doctor_sees_that_process_vm_is_denied(host):
    host.deny_process_vm = True
    report = host.verbatim(f"doctor --fabric {host.fabric}").stdout
    assert re.search(r"^limited +direct path .*process_vm.*; .* allows it", report, re.M)


@pytest.mark.parametrize("option, finding", [("", "ok +pinning"),
                                             ("--no-pinning", "limited +pinning .*stale key")])
def test_doctor_tries_pinning(host, option, finding):
    report = host.verbatim(f"doctor --fabric {host.fabric} {option}").stdout
    assert re.search(f"^{finding}", report, re.M)


def test_doctor_names_a_bad_fabric(host):
    report = host.verbatim("doctor --fabric missing/fabric", status=2).stdout
    assert re.search(r"^broken +fabric .*missing/fabric", report, re.M)
