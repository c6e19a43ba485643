"""What the driver asks of a runner."""

import contextlib
from collections.abc import Mapping
from typing import Self

import apache_beam as beam

from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.models.choice import ModelChoice


class Watcher:
    """Hears how a run goes. This one is silent."""

    def say(self, text: str) -> None:
        pass

    def progress(self, counts: Mapping[str, int], total: int | None) -> None:
        """The running pipeline's counters, and the rows that it has to write, where that is known."""


class Runner(contextlib.ExitStack):
    """A context that owns the run's temporary files."""

    is_local = False

    def __init__(self, beam_args: list[str], watcher: Watcher) -> None:
        super().__init__()
        self.beam_args, self.watcher = beam_args, watcher

    def __enter__(self) -> Self:
        return self

    def workspace(self, output: str, run: str) -> Workspace:
        return Workspace(output, run)

    def run(
        self, name: str, stages: beam.PTransform, workspace: Workspace, total: int | None = None, last: bool = False
    ) -> bool:
        """Builds and runs one pipeline. False means that it was the `last`, and was left running."""
        raise NotImplementedError

    def placed(self, model: ModelChoice) -> ModelChoice:
        """The model, with its share of a worker's machine. `run_model` may be called after this."""
        return model

    def run_model(self, name: str, stages: beam.PTransform, workspace: Workspace, total: int) -> None:
        """`run`, on workers that have PyTorch."""
        self.run(name, stages, workspace, total)

    def check_reachable(self, paths: list[str]) -> None:
        """Refuses files that a manifest names and that workers could not open."""

    def transform_folder(self, workspace: Workspace) -> str:
        """Where tf.Transform keeps its own files, through TensorFlow's file access."""
        return f"{workspace.scratch}/transform"

    def clean_up(self, workspace: Workspace) -> None:
        """Removes scratch files that no run can still be using."""
