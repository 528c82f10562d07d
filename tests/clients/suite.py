# SPDX-License-Identifier: BSD-2-Clause
"""Runs part of rdma-core's own suite, and holds it to a list of the cases that pass."""
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent


def check_suite(host, only, list_name):
    """No case that matches `only` may fail, and each in pyverbs/LIST_NAME must pass, not skip."""
    release = subprocess.getoutput("dpkg-query -W -f '${Version}' rdma-core")
    if not release.startswith("44."):
        pytest.skip(f"the lists are of rdma-core 44's suite, and this machine has: {release}")
    host.become_root()  # the cases for raw packets skip for anyone else
    run = host.run([host.take(HERE / "run-pyverbs"), "--only", only], seconds=900)
    verdicts = {name: verdict for name, verdict, _ in
                (line.split("\t") for line in run.stdout.splitlines())}
    failed = [name for name, verdict in verdicts.items() if verdict not in ("pass", "skip")]
    assert not failed, "\n".join(failed) + "\n" + run.stderr
    listed = (HERE / "pyverbs" / list_name).read_text().split()
    assert listed
    assert [name for name in listed if verdicts.get(name) != "pass"] == [], run.stdout
    host.assert_traffic(messages=100)
