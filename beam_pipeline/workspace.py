"""A run's places under DIR/.staging, and how its workers report."""

import dataclasses
import os
import uuid

from apache_beam.metrics import Metrics

from tpuprep.manifest import STAGING

METRICS = "tpuprep"
# Runs of this process that have failed or been interrupted. Their other threads stop at the next report.
abandoned: set[str] = set()


@dataclasses.dataclass(frozen=True)
class Workspace:
    """Scratch files belong to one run. Unpacked archives, probes and builds are found again by later ones.

    Attributes:
        progress: A local file that workers append to, since the local runner has no way to ask them.
        archives: The archive that each unpacked folder came from.
    """

    output: str
    run: str
    progress: str | None = None
    archives: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def staging(self) -> str:
        return f"{self.output}/{STAGING}"

    @property
    def scratch(self) -> str:
        return f"{self.staging}/scratch/{self.run}"

    def new_file(self, stage: str) -> str:
        """A name that no other attempt at the same work has."""
        return f"{self.scratch}/{stage}/{uuid.uuid4().hex}"

    def report(self, stage: str, count: int) -> None:
        if self.run in abandoned:
            raise InterruptedError("The run has stopped.")
        Metrics.counter(METRICS, stage).inc(count)
        if self.progress:
            descriptor = os.open(self.progress, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(descriptor, f"{stage} {count}\n".encode())
            finally:
                os.close(descriptor)

    def count_rejects(self, reason: str, count: int) -> None:
        Metrics.counter(METRICS, f"rejected {reason}").inc(count)

    def shown(self, text: str) -> str:
        """The text with unpacked files named as members of their archives."""
        for folder, archive in self.archives.items():
            text = text.replace(folder, archive)
        return text
