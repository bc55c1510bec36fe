"""Each input is refused past its stated limit, under a cap on memory and time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

if sys.platform != "linux":
    pytest.skip("only Linux enforces a cap on memory", allow_module_level=True)

from tests.limits.oversized import CASES

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    # Each thread reserves address space, which the cap would count on a large machine.
    variables = {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
    command, directory = (
        [sys.executable, "-m", "tests.limits.oversized"],
        tmp_path_factory.mktemp("a"),
    )
    return json.loads(
        subprocess.check_output(command, cwd=directory, env=os.environ | variables, timeout=900)
    )


@pytest.mark.slow
def test_every_input_is_refused_past_its_limit(outcomes):
    failures = {
        name: outcome
        for name, outcome in outcomes.items()
        if not outcome.startswith("InputError") or f"limit of {CASES[name][0]:,};" not in outcome
    }
    assert outcomes.keys() == CASES.keys()
    assert not failures


def test_the_manual_states_each_limit():
    manual = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8").replace(" MB", ",000,000")
    assert all(f"| {limit:,} " in manual for limit, _ in CASES.values())
