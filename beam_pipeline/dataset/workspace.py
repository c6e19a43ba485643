"""A run's places under DIR/.staging, and how its workers report."""

import dataclasses
import json
import os
import uuid
from collections.abc import Iterator

import numpy as np
from apache_beam.metrics import Metrics

from beam_pipeline.dataset import progress
from beam_pipeline.files import storage
from beam_pipeline.rows import spill
from beam_pipeline.rows.table import Rows
from tpuprep.manifest import STAGING

METRICS = "tpuprep"
# Runs of this process that have failed or been interrupted. Their other threads stop at the next report.
abandoned: set[str] = set()


@dataclasses.dataclass(frozen=True)
class Workspace:
    """Scratch files belong to one run. Later ones find unpacked and copied audio, probes and builds again.

    Attributes:
        progress: A local file that workers append to, since the local runner has no way to ask them.
        shared: A temporary folder that the launcher and the workers all see, since they are on one machine.
        shuffles_in_memory: Whether the runner holds all that crosses a shuffle in memory, as the local one does.
        keeps_notes: Whether workers note their counts in `notes`, for a runner that gives none until it ends.
        archives: The archive that each unpacked folder came from.
    """

    output: str
    run: str
    progress: str | None = None
    shared: str | None = None
    shuffles_in_memory: bool = False
    keeps_notes: bool = False
    archives: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def staging(self) -> str:
        return f"{self.output}/{STAGING}"

    @property
    def scratch(self) -> str:
        return f"{self.staging}/scratch/{self.run}"

    @property
    def copied(self) -> str:
        """For audio that a reader gives as bytes."""
        return f"{self.staging}/copied"

    @property
    def results(self) -> str:
        """For what a model has given."""
        return f"{self.staging}/results"

    @property
    def notes(self) -> str:
        return f"{self.scratch}/progress"

    def new_file(self, stage: str) -> str:
        """A name that no other attempt at the same work has."""
        return f"{self.scratch}/{stage}/{uuid.uuid4().hex}"

    def scatter(self, rows: Rows, keys: np.ndarray) -> Iterator[tuple[int, spill.SpilledRows]]:
        """The rows of each key, ready to cross a shuffle."""
        inline = storage.is_remote(self.output) and not self.shuffles_in_memory
        return spill.scatter(rows, keys, self.new_file("shuffle"), inline)

    def report(self, stage: str, count: int) -> None:
        if self.run in abandoned:
            raise InterruptedError("The run has stopped.")
        Metrics.counter(METRICS, stage).inc(count)
        if self.keeps_notes:
            progress.note(self.notes, stage, count)
        if self.progress:
            descriptor = os.open(self.progress, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(descriptor, f"{stage} {count}\n".encode())
            finally:
                os.close(descriptor)

    def count_rejects(self, reason: str, count: int) -> None:
        Metrics.counter(METRICS, f"rejected {reason}").inc(count)

    def shown(self, text: str, in_json: bool = False) -> str:
        """The text with unpacked files named as members of their archives."""
        for folder, archive in self.archives.items():
            old, new = (json.dumps(path)[1:-1] if in_json else path for path in (folder, archive))
            text = text.replace(old, new)
        return text
