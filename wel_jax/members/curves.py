"""Training curves: as CSV after each epoch, and as TensorBoard events after each step."""

import contextlib
import time
from collections.abc import Mapping, Sequence

import numpy as np
from tensorboardX import RecordWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from wel_jax.members.progress import Progress
from wel_jax.runtime.leader import leader_only
from wel_jax.storage.names import CURVES
from wel_jax.storage.workdir import Workdir

_EVENTS = "events.out.tfevents."
_SECONDS_BETWEEN_FLUSHES = 2


class EventFile:
    """A new file of TensorBoard events, which replaces any earlier one in its subfolder.

    A running TensorBoard sees that the events start anew only if the file has a new name.

    Args:
        workdir: The folder to write in.
        subfolder: Where in that folder the events go.
    """

    def __init__(self, workdir: Workdir, subfolder: str) -> None:
        """Delete the subfolder's earlier event files, and start a new one."""
        prefix = f"{subfolder}/{_EVENTS}"
        workdir.remove([name for name in workdir.written() if name.startswith(prefix)])
        with workdir.writing(f"{prefix}{time.time():.6f}.wel") as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._writer = RecordWriter(str(path.absolute()))
        self._last_flush = 0.0
        self._write(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def add(self, step: int, values: Mapping[str, float]) -> None:
        """Log some values by their tags, at one step."""
        entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(Event(wall_time=time.time(), step=step, summary=Summary(value=entries)))
        if time.monotonic() > self._last_flush + _SECONDS_BETWEEN_FLUSHES:
            self._writer.flush()
            self._last_flush = time.monotonic()

    def close(self) -> None:
        """Write what is left, and close the file."""
        self._writer.close()

    def _write(self, event: Event) -> None:
        """Append one event to the file."""
        self._writer.write(event.SerializeToString())


class Curves(contextlib.ExitStack):
    """The curves of members who train together. As a context manager, it closes their files.

    Args:
        places: Each member's group's folder, and its name.
        resumed: Their progress so far, whose curves are logged again, or None.
    """

    def __init__(self, places: Sequence[tuple[Workdir, str]], resumed: Progress | None) -> None:
        """Open each member's event file, and log again any steps that are resumed."""
        super().__init__()
        self._places = places
        self._steps = np.zeros(len(places), int)
        self._event_files: list[EventFile] = []
        leader_only(self._open_event_files)()
        if resumed:
            for epoch in range(resumed.epoch):
                for losses in resumed.losses[:, epoch].T:
                    self.add_step(losses)
                self._add_dev_ce(resumed.dev_ce[:, epoch])
            for losses in resumed.open_losses.T:
                self.add_step(losses)

    def add_step(self, losses: np.ndarray) -> None:
        """Log one step's [members] losses. A member whose epoch has ended has NaN."""
        self._steps += ~np.isnan(losses)
        for events, step, loss in zip(self._event_files, self._steps.tolist(), losses.tolist()):
            if not np.isnan(loss):
                events.add(step, {"train/loss": loss})

    def add_epoch(self, progress: Progress) -> None:
        """Log each member's dev CE after an epoch, and write its table of all epochs so far."""
        self._add_dev_ce(progress.dev_ce[:, -1])
        for (folder, name), losses, dev_ce in zip(self._places, progress.losses, progress.dev_ce):
            folder.write_text(f"{CURVES}/{name}.csv", _as_csv(losses, dev_ce))

    def _open_event_files(self) -> None:
        """Start a file of events for each member."""
        for folder, name in self._places:
            events = EventFile(folder, f"{CURVES}/{name}")
            self._event_files.append(self.enter_context(contextlib.closing(events)))

    def _add_dev_ce(self, dev_ce: np.ndarray) -> None:
        """Log the [members] dev CE at each member's latest step."""
        for events, step, ce in zip(self._event_files, self._steps.tolist(), dev_ce.tolist()):
            if not np.isnan(ce):
                events.add(step, {"dev/ce": ce})


def _as_csv(losses: np.ndarray, dev_ce: np.ndarray) -> str:
    """Return one member's curve as CSV, from its [epochs, steps] losses and [epochs] dev CE."""
    lines = ["step,epoch,loss,dev_ce"]
    for epoch, (epoch_losses, ce) in enumerate(zip(losses, dev_ce), start=1):
        for loss in epoch_losses[~np.isnan(epoch_losses)]:
            step = len(lines)  # The header is line 0, so steps count from 1.
            lines.append(f"{step},{epoch},{loss:.6g},")
        if not np.isnan(ce):
            lines[-1] += f"{ce:.6g}"  # Only an epoch's last step has a dev CE.
    return "\n".join(lines) + "\n"
