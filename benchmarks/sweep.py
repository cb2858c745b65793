"""`wel sweep` against SciPy's differential evolution, and the choice of optimiser.

python benchmarks/sweep.py [two_classes] [five_classes] [scaling] [memory] [optimisers]

`WEL_STACK` names the stack, by default ../shared/data/stacks/mdagreement.npz.
"""

import os
import time
from pathlib import Path

import measure
import numpy as np
import optuna
import pandas as pd
from measure import SCRATCH, show, wel
from scipy.optimize import differential_evolution
from scipy.special import softmax

STACK = Path(os.environ.get("WEL_STACK", measure.SHARED / "stacks" / "mdagreement.npz"))
TERMS = ["coef_f1", "coef_ce", "coef_md", "coef_l2"]


class Peer:
    """The joint loss in NumPy, for one candidate or for [members, candidates] of them."""

    def __init__(self, path: Path) -> None:
        stack = np.load(path)
        self.soft, self.hard = stack["dev_soft"].astype(float), stack["dev_hard"]
        probs = softmax(stack["dev_logits"].astype(float), -1)
        self.flat = probs.reshape(len(probs), -1)

    def loss(self, shares: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        weights = (shares / shares.sum(0)).T
        probs = (weights @ self.flat).reshape(*weights.shape[:-1], *self.soft.shape)
        f1 = (probs.argmax(-1) == self.hard).mean(-1)
        ce = -(self.soft * np.log(np.maximum(probs, 1e-12))).sum((-2, -1)) / len(self.hard)
        md = abs(probs - self.soft).sum((-2, -1)) / len(self.hard)
        return coefs @ [-f1, ce, md, np.linalg.norm(weights, axis=-1)]

    def scipy(self, coefs: np.ndarray, **options: object) -> float:
        bounds = [(1e-9, 1)] * len(self.flat)
        return differential_evolution(
            self.loss, bounds, (coefs,), maxiter=100, polish=False, rng=0, **options
        ).fun

    def optuna(self, coefs: np.ndarray) -> float:
        def trial_loss(trial: optuna.Trial) -> float:
            shares = [trial.suggest_float(str(m), 1e-9, 1) for m in range(len(self.flat))]
            return float(self.loss(np.array(shares), coefs))

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
        study.optimize(trial_loss, 100)
        return study.best_value

    def as_good(self, losses: np.ndarray, best: np.ndarray, coefs: np.ndarray) -> float:
        """The share of settings within 0.001 x the coefficients' sum, or one item's worth of F1."""
        return np.mean(
            losses <= best + np.maximum(1e-3 * coefs.sum(1), coefs[:, 0] / len(self.hard))
        )


def against_scipy(path: Path, sample: int) -> None:
    cold, warm = (wel("sweep", path, "--workdir", SCRATCH, cache=path.stem) for _ in range(2))
    table, peer = pd.read_csv(SCRATCH / "sweep.csv"), Peer(path)
    rows = table.sample(sample, random_state=0)
    coefs, weights = rows[TERMS].to_numpy(), rows.filter(regex="^w_").to_numpy()
    rivals = {
        "SciPy, 100 steps": (sample, lambda c: peer.scipy(c, tol=0)),
        "SciPy, vectorised": (
            3,
            lambda c: peer.scipy(c, tol=0, vectorized=True, updating="deferred"),
        ),
        "SciPy, default early stop": (10, peer.scipy),
        "Optuna, 100 trials": (5, peer.optuna),
    }
    show("wel sweep, compilation and plots included: seconds", cold.seconds)
    show("wel sweep, compiled before: seconds", warm.seconds)
    best = None
    for name, (count, solve) in rivals.items():
        started = time.perf_counter()
        losses = np.array([solve(setting) for setting in coefs[:count]])
        seconds = (time.perf_counter() - started) / count * len(table)
        show(f"{name}: seconds, scaled from {count} settings", seconds)
        show(
            "  times slower than wel sweep",
            seconds / cold.seconds,
            least=500 if best is None else None,
        )
        best = losses if best is None else best
        show(
            "  share as good as SciPy at 100 steps",
            peer.as_good(losses, best[:count], coefs[:count]),
        )
    ours = np.array([peer.loss(*pair) for pair in zip(weights, coefs)])
    show(
        "wel sweep: share as good as SciPy at 100 steps",
        peer.as_good(ours, best, coefs),
        least=0.95,
    )


def synthetic(name: str, members: int, items: int, classes: int) -> Path:
    rng, arrays = np.random.default_rng(0), {}
    for split, size in (("dev", items), ("test", 3 * items)):
        truth = rng.normal(0, 1.5, (size, classes))
        votes = rng.multinomial(5, softmax(truth, -1))
        noise = rng.normal(size=(members, size, classes)) * rng.uniform(0.5, 1.5, (members, 1, 1))
        logits = truth + rng.normal(size=truth.shape) + noise
        arrays |= {f"{split}_logits": logits.astype(np.float32), f"{split}_soft": votes / 5}
        arrays[f"{split}_hard"] = votes.argmax(1)
    np.savez(SCRATCH / f"{name}.npz", **arrays)
    return SCRATCH / f"{name}.npz"


def two_classes() -> None:
    against_scipy(STACK, 40)


def five_classes() -> None:
    against_scipy(synthetic("five", 10, 1104, 5), 20)


def scaling() -> None:
    def sweep(path: Path, *flags: str) -> measure.Cost:
        return wel("sweep", path, "--workdir", SCRATCH, *flags)

    base = sweep(synthetic("base", 10, 1104, 2)).seconds
    show(
        "ten times the items: times as long",
        sweep(synthetic("items", 10, 11040, 2)).seconds / base,
        most=10,
    )
    show(
        "ten times the members: times as long",
        sweep(synthetic("members", 100, 1104, 2)).seconds / base,
        most=10,
    )


def memory() -> None:
    flags = "--workdir", SCRATCH, "--config.sweep.sample=100000"
    many = wel("sweep", STACK.with_name("hsbrexit.npz"), *flags)
    show("100,000 settings on hsbrexit.npz: GB", many.gigabytes, most=2)


def optimisers() -> None:
    """Each at the default budget, against the best that any of them found."""
    from wel_jax import Stack
    from wel_jax.config.load import load_plan
    from wel_jax.runtime import process
    from wel_jax.search import classic, evolution
    from wel_jax.search.sweep import settings_from, sweep

    process.tune_process()
    plan, stack, losses = load_plan(), Stack.load(STACK), {}
    grid = settings_from(plan.sweep.grid, plan.loss)
    coefs = np.random.default_rng(0).permutation(grid.coefs)[:256]
    for name in [*evolution.STRATEGIES, *classic.METHODS]:
        options = plan.changed({"search.optimiser": name}).search
        count = 8 if name in ("scipy", "optuna") else len(coefs)
        sweep(stack, grid._replace(coefs=coefs[:1]), {}, options)  # Compiles.
        started = time.perf_counter()
        losses[name] = sweep(stack, grid._replace(coefs=coefs[:count]), {}, options).loss
        show(f"{name}: milliseconds per setting", (time.perf_counter() - started) / count * 1e3)
    best = pd.DataFrame({name: pd.Series(found) for name, found in losses.items()}).min(axis=1)
    for name, found in losses.items():
        share = Peer(STACK).as_good(found, best[: len(found)].to_numpy(), coefs[: len(found)])
        show(f"{name}: share of {len(found)} settings as good as the best", share)


if __name__ == "__main__":
    measure.main(two_classes, five_classes, scaling, memory, optimisers)
