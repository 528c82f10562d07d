# SPDX-License-Identifier: BSD-2-Clause
"""spin proves each protocol, and finds the fault in each weakened form of it."""
import re
import subprocess
from pathlib import Path

import pytest

MODELS = {
    "wake_up": ["WITHOUT_SENDER_FENCE", "WITHOUT_SLEEPER_FENCE"],
    "sleeper": ["WITHOUT_RENEWAL", "WITHOUT_LAST_LOOK", "WITHOUT_PASSING_ON", "WITHOUT_ALARM"],
    "offer": ["WITHOUT_SERIAL", "WITHOUT_BARRING", "WITHOUT_EARLY_MARK"],
    "guard_page": ["WITHOUT_GUARD", "WITHOUT_VISITOR_FENCE", "WITHOUT_WAIT"],
}


def search(directory, model, *defines):
    source = Path(__file__).with_name(f"{model}.pml")
    subprocess.run(["spin", *defines, "-a", source], cwd=directory, check=True)
    subprocess.run(["cc", "-w", "-DSAFETY", "-DNOREDUCE", "-o", "pan", "pan.c"], cwd=directory,
                   check=True)
    # The models' own assertions judge the end states.
    output = subprocess.run(["./pan", "-E", "-w20"], cwd=directory, text=True,
                            capture_output=True, check=True).stdout
    assert "max search depth too small" not in output
    return output


@pytest.mark.parametrize("model", MODELS)
def test_the_protocol_holds(tmp_path, model):
    output = search(tmp_path, model)
    assert "errors: 0" in output, output
    assert int(re.search(r"(\d+) states, stored", output)[1]) > 1000


@pytest.mark.parametrize("model, weakening", [(m, w) for m in MODELS for w in MODELS[m]])
def test_each_part_is_needed(tmp_path, model, weakening):
    assert "assertion violated" in search(tmp_path, model, f"-D{weakening}")
