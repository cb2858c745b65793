import contextlib
import gc
import io
import os
import shutil
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import pytest
import toy
from filelock import FileLock

from wel_jax.cli import execute

ROOT = Path(__file__).parent.parent

# The models are tiny, so nearly all of a test's time is compilation.
_QUICK = ["--xla_backend_optimization_level=0", "--xla_gpu_autotune_level=0"]
if version("jaxlib").startswith("0.10."):  # Later ones stop at this flag.
    _QUICK.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(_QUICK))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The workers share any GPU.
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # The workers already fill the cores.
gc.set_threshold(100_000)  # As the command does.
# A shell's background job is deaf to Ctrl-C, and so would be the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Result(NamedTuple):
    status: int
    out: str
    err: str


def wel(*args, status=0):
    """Run a command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        result = Result(execute([str(arg) for arg in args]), out.getvalue(), err.getvalue())
    assert result.status == status, result.err
    return result


def refused(*args):
    """The one message of a command that must end as the user's mistake."""
    err = wel(*args, status=2).err
    assert err.count("error: ") == 1
    return err[err.index("error: ") :]


def launch(*args, devices=1, program=(ROOT / "launch.py",), **variables):
    """Start a command in a process of its own."""
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, *program, *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=environment | variables, **pipes)


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == status, err
    return Result(status, out, err)


def compiles(document):
    """The last check of a test, which is skipped without LaTeX."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", document.name]
    done = subprocess.run(command, cwd=document.parent, capture_output=True, errors="replace")
    assert not done.returncode and "Overfull \\hbox" not in done.stdout, done.stdout


@pytest.fixture(scope="session", autouse=True)
def common(tmp_path_factory):
    """A folder that parallel workers share, which is also the cache of compiled programs."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    os.environ["WEL_CACHE"] = str(folder / "cache")
    return folder


def once(path, make):
    with FileLock(f"{path}.lock"):
        if not Path(f"{path}.done").exists():
            make(path)
            Path(f"{path}.done").touch()
    return path


@pytest.fixture(scope="session")
def shared():
    if not (folder := ROOT.parent / "shared" / "data").is_dir():
        pytest.skip("the real data is not beside the checkout, in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def encoder(common):
    return once(common / "encoder", toy.write_encoder)


@pytest.fixture(scope="session")
def table(common):
    return once(common / "toy.csv", lambda path: toy.write_csv(path, toy.judgements()))


@pytest.fixture(scope="session")
def training(table, encoder):
    """The arguments of the toy run with the paper's method, but for its folder."""
    head = ["--config=base:fast", "--data", table]
    return lambda **overrides: [*head, *toy.flags(encoder, **overrides)]


@pytest.fixture(scope="session")
def saved(common, training):
    """Three members on a shared trunk. Tests only read it."""
    return once(common / "saved", lambda path: wel(*training(), "--workdir", path))


@pytest.fixture(scope="session")
def independent(common, training):
    """Three independent TopAnn members, which have epochs of different lengths."""
    arguments = training(members__trunk="independent", members__view="topann")
    return once(common / "independent", lambda path: wel(*arguments, "--workdir", path))


@pytest.fixture
def folder(saved, tmp_path):
    """A copy of the saved run, for a test to change."""
    return shutil.copytree(saved, tmp_path / "run")


@pytest.fixture
def saves_every_epoch(monkeypatch):
    """The toy's epochs are too short to be saved otherwise."""
    monkeypatch.setattr("wel_jax.members.checkpoint_clock._SHARE_AT_AN_EPOCHS_END", 0)
