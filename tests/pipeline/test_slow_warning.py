import jax
import pytest

from wel_jax.config.load import load_plan
from wel_jax.pipeline.experiment import warn_if_slow


@pytest.mark.parametrize(
    ("changes", "members", "expected"),
    [
        ({}, 10, "about 6 epochs each, may take 60 minutes"),
        ({}, 30, "about 6 epochs each, may take 3 hours"),
        ({"train.patience": 0, "train.epochs": 8}, 10, "about 8 epochs each, may take 80 minutes"),
    ],
)
def test_a_cpu_user_hears_how_long_the_papers_system_takes(
    changes, members, expected, caplog, monkeypatch
):
    """HS-Brexit takes a minute per member and epoch, and patience ends it after about six."""
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    warn_if_slow(load_plan("hsbrexit").changed(changes), members)
    assert expected in caplog.text
    assert "--config hsbrexit:fast" in caplog.text


@pytest.mark.parametrize(("config", "backend"), [("hsbrexit:fast", "cpu"), ("hsbrexit", "gpu")])
def test_a_quick_run_has_no_warning(config, backend, caplog, monkeypatch):
    plan = load_plan(config)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    warn_if_slow(plan, 10)
    assert not caplog.text
