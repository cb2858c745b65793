import numpy as np
import pandas as pd
import pytest
from conftest import wel
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from wel_jax import Run
from wel_jax.members.progress import Progress


def scalars(folder, tag):
    events = EventAccumulator(str(folder)).Reload().Scalars(tag)
    return [x.step for x in events], [x.value for x in events]


def check(curves, name):
    table = pd.read_csv(curves / f"{name}.csv")
    for tag, column in ("train/loss", "loss"), ("dev/ce", "dev_ce"):
        expected = table[["step", column]].dropna().to_numpy().T
        np.testing.assert_allclose(scalars(curves / name, tag), expected, rtol=1e-5)


def test_tensorboard_reads_each_members_curve_and_the_scores(independent):
    for name in ("topann-00", "topann-02"):
        check(independent / "members/encoder/curves", name)
    ce = Run(independent).report["results"]["wel"]["dev"]["ce"]
    np.testing.assert_allclose(scalars(independent / "curves", "ensemble/dev_ce"), [[0], [ce]])


@pytest.mark.usefixtures("saves_every_epoch")
def test_curves_are_there_in_training_and_whole_after_a_stop(training, tmp_path, monkeypatch):
    curves, real = tmp_path / "members/encoder/curves", Progress.after_epoch

    def advance(old, *rest, **keywords):
        assert scalars(curves / "trunk", "train/loss")[0]
        if old.epoch == 1:
            raise KeyboardInterrupt
        return real(old, *rest, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "after_epoch", advance)
        wel(*training(), "--workdir", tmp_path, status=130)
    wel(*training(), "--workdir", tmp_path)
    check(curves, "trunk")
