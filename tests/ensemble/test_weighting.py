import json

import numpy as np
import pytest
import toy
from conftest import wel

from wel_jax import Stack
from wel_jax.config.load import load_plan
from wel_jax.ensemble.readout import read_out
from wel_jax.ensemble.weighting import fit_readout


def test_a_run_takes_the_method_and_says_so(folder, training):
    def run(method):
        err = wel(
            *training(readout__method=method, readout__calibrate=method == "calibrated"),
            "--workdir",
            folder,
        ).err
        report = json.loads((folder / "report.json").read_text())
        assert f"Weights: {method}." in err and report["readout"]["method"] == method
        assert report["weights"] == pytest.approx([1 / 3] * 3)
        return [report["results"][name]["dev"]["ce"] for name in ("wel", "averaging")]

    ours, averaging = run("average")
    assert ours == pytest.approx(averaging, abs=1e-6)
    assert run("calibrated")[0] < averaging - 1e-3


def test_the_default_is_never_worse_on_dev_than_its_trunk(tmp_path):
    stack = Stack.load(toy.write_stack(tmp_path / "a.npz", items=8, members=2))
    soft, noise = stack.splits["dev"].soft, np.random.default_rng(0).normal(0, 4, (8, 3))
    dev = stack.splits["dev"]._replace(logits=np.stack([np.log(soft + 1e-3), noise]))
    for first, holds in (("trunk", True), ("other", False)):
        named = Stack({"dev": dev}, (first, "linear/chars"))
        readout = fit_readout(named, np.arange(2), load_plan().readout, None)
        ours, trunk = (
            -(dev.targets.soft * np.log(p)).sum()
            for p in (read_out(dev.distributions, readout), dev.distributions[0])
        )
        assert (ours <= trunk + 1e-6) == holds
