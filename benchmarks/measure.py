"""Timing whole commands, and printing each figure beside its target."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared" / "data"
_scratch = tempfile.TemporaryDirectory(prefix="wel-benchmark-")
SCRATCH = Path(_scratch.name)

sys.path.insert(0, str(ROOT))
if (SHARED / "lewidi").is_dir():
    os.environ.setdefault("WEL_LEWIDI", str(SHARED / "lewidi"))

_missed: list[str] = []

# A child inherits the peak memory of the process that forks it, so a small one does that.
_WAIT = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
open(sys.argv[1], "w").write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    out: str
    compiling: float
    """The seconds of it that XLA spent compiling."""


def python(
    *arguments: object, cache: str = "", program: str = sys.executable, **variables: str
) -> Cost:
    """Run a program, with any further environment `variables`.

    It compiles everything anew, unless it shares a named `cache` with another.
    """
    compiled = SCRATCH / f"compiled-{cache or time.time_ns()}"
    environment = {
        **os.environ,
        **variables,
        "JAX_COMPILATION_CACHE_DIR": str(compiled),
        "JAX_LOG_COMPILES": "1",
    }
    command = [sys.executable, "-c", _WAIT, SCRATCH / "peak", program, *arguments]
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stderr)
    unit = 1 if sys.platform == "darwin" else 1024
    compiling = dict(re.findall(r"(Finished XLA compilation of .* in ([\d.]+) sec)", done.stderr))
    peak = int((SCRATCH / "peak").read_text()) * unit / 1e9
    return Cost(seconds, peak, done.stdout, sum(map(float, compiling.values())))


def wel(*arguments: object, cache: str = "") -> Cost:
    return python(ROOT / "launch.py", *arguments, cache=cache)


def show(what: str, value: float, least: float | None = None, most: float | None = None) -> None:
    verdict = ""
    if least is not None or most is not None:
        met = value >= least if least is not None else most is not None and value <= most
        verdict = f"  {'met' if met else 'MISSED'}: " + (
            f">= {least:g}" if most is None else f"<= {most:g}"
        )
        _missed.extend([] if met else [what])
    print(f"{what:<72}{value:>10.{6 if isinstance(value, int) else 4}g}{verdict}", flush=True)


def main(*parts: object) -> None:
    """Run the functions that the command line names, or all. A miss gives exit status 1."""
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for part in parts:
        if callable(part) and (part.__name__ in sys.argv[1:] or len(sys.argv) == 1):
            print(f"\n# {part.__name__}", flush=True)
            part()
    sys.exit(bool(_missed))
