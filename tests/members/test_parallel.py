import jax
import numpy as np
import pytest
from conftest import finish, launch, wel

INDEPENDENT = {"members__trunk": "independent", "members__view": "topann"}


pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu", reason="these compare with processes on simulated CPU devices"
)


def logits(folder):
    return np.load(folder / "stack.npz")["test_logits"]


@pytest.fixture(scope="module")
def ten(training, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ten")
    wel(*training(members__count=10), "--workdir", folder)
    return folder


def test_a_sweep_of_ten_members_on_four_devices(ten, training, tmp_path):
    command = ["sweep", *training(members__count=10), "--over=members.weight_decay=0.01,1"]
    assert "Devices: 4 x cpu" in finish(launch(*command, "--workdir", tmp_path, devices=4)).err
    cell = tmp_path / "cells/members.weight_decay=0.01/seed0"
    np.testing.assert_allclose(logits(cell), logits(ten), atol=5e-3)


def test_three_uneven_members_on_eight_devices(independent, training, tmp_path):
    finish(launch(*training(**INDEPENDENT), "--workdir", tmp_path, devices=8))
    np.testing.assert_allclose(logits(tmp_path), logits(independent), atol=1e-3)
