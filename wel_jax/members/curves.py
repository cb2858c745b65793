"""Training curves: as CSV after each epoch, and as TensorBoard events after each step."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from tensorboardX import RecordWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from wel_jax.members.loop import Progress
from wel_jax.runtime import hosts
from wel_jax.runtime.workdir import Workdir

Log = Callable[[int, Mapping[str, float]], None]
"""Takes a step, and its values by tag."""
_EVENTS = "events.out.tfevents."


@contextlib.contextmanager
def event_file(workdir: Workdir, folder: str) -> Iterator[Log]:
    """Start a folder's events anew. A running TensorBoard needs a new file's name to see that."""
    workdir.remove(x for x in workdir.written() if x.startswith(f"{folder}/{_EVENTS}"))
    with workdir.writing(f"{folder}/{_EVENTS}{time.time():.6f}.wel") as path:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = RecordWriter(str(path.absolute()))

    def log(step: int, values: Mapping[str, float]) -> None:
        summary = Summary(value=[Summary.Value(tag=k, simple_value=v) for k, v in values.items()])
        file.write(Event(wall_time=time.time(), step=step, summary=summary).SerializeToString())
        if time.monotonic() > flushed[0] + 2:
            file.flush()
            flushed[0] = time.monotonic()

    with contextlib.closing(file):
        file.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        flushed = [0.0]
        yield log


class Curves(contextlib.ExitStack):
    """The curves of members who train together, from their last saved epoch on."""

    def __init__(self, workdir: Workdir, names: Sequence[str], resumed: Progress | None) -> None:
        super().__init__()
        self.workdir, self.names, self.steps = workdir, names, np.zeros(len(names), int)
        self.logs: list[Log] = []
        hosts.on_leader(self._open)
        for epoch in range(resumed.epoch) if resumed else ():
            assert resumed
            for losses in resumed.losses[:, epoch].T:
                self.add_step(losses)
            self._add_dev(resumed.dev_ce[:, epoch])

    def _open(self) -> None:
        self.logs = [
            self.enter_context(event_file(self.workdir, f"curves/{x}")) for x in self.names
        ]

    def add_step(self, losses: np.ndarray) -> None:
        """Log each member's loss, which is NaN for one whose epoch has ended."""
        self.steps += ~np.isnan(losses)
        for log, step, loss in zip(self.logs, self.steps.tolist(), losses.tolist()):
            if not np.isnan(loss):
                log(step, {"train/loss": loss})

    def add_epoch(self, progress: Progress) -> None:
        """Log each member's dev CE, and write its table."""
        self._add_dev(progress.dev_ce[:, -1])
        for name, losses, dev_ce in zip(self.names, progress.losses, progress.dev_ce):
            self.workdir.write_text(f"curves/{name}.csv", _table(losses, dev_ce))

    def _add_dev(self, dev_ce: np.ndarray) -> None:
        for log, step, ce in zip(self.logs, self.steps.tolist(), dev_ce.tolist()):
            log(step, {"dev/ce": ce})


def _table(losses: np.ndarray, dev_ce: np.ndarray) -> str:
    lines = ["step,epoch,loss,dev_ce"]
    for epoch, (steps, ce) in enumerate(zip(losses, dev_ce), 1):
        for loss in steps[~np.isnan(steps)]:
            lines.append(f"{len(lines)},{epoch},{loss:.6g},")
        lines[-1] += f"{ce:.6g}"
    return "\n".join(lines) + "\n"
