# SPDX-License-Identifier: BSD-2-Clause
"""Runs part of rdma-core's own suite, and holds it to a list of the cases that pass."""
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent


def rdma_core_release():
    """The third number of libibverbs' version."""
    version = subprocess.check_output(["pkg-config", "--modversion", "libibverbs"], text=True)
    return int(version.split(".")[2])


def names_in(file):
    return [line for line in file.read_text().splitlines() if line and not line.startswith("#")]


def check_suite(host, only, list_name):
    """Runs the cases that match `only`. Each in pyverbs/RELEASE/LIST_NAME must pass, not skip, and
    none may fail but those in failing.txt."""
    lists = HERE / "pyverbs" / str(rdma_core_release())
    if not (lists / list_name).exists():
        pytest.skip(f"there are no lists for this machine's rdma-core: {lists.name}")
    host.become_root()  # the cases for raw packets skip for anyone else
    run = host.run([host.take(HERE / "run-pyverbs"), "--only", only], seconds=900)
    verdicts = {name: verdict for name, verdict, _ in
                (line.split("\t") for line in run.stdout.splitlines())}
    excused = names_in(lists / "failing.txt")
    failed = [name for name, verdict in verdicts.items()
              if verdict not in ("pass", "skip") and name not in excused]
    assert not failed, "\n".join(failed) + "\n" + run.stderr
    listed = names_in(lists / list_name)
    assert listed
    assert [name for name in listed if verdicts.get(name) != "pass"] == [], run.stdout
    host.assert_traffic(messages=100)
