"""The checks' benchmark calls the inside of a build, so it must be kept in step with it."""

import numpy as np
from support import ROOT

from nbs.example import example_run


def test_a_sound_run_has_no_finding_and_a_faulty_one_has_its_own(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from faults import FAULTS
    from takes import Take

    take = Take.of(example_run("clean"))
    assert take.codes() == set()
    for fault in (one for one in FAULTS if one.codes[0] in ("joint_wrap", "camera_latency")):
        assert fault.codes[0] in fault.inject(take, fault.sizes[-1], np.random.default_rng(1)).codes()
