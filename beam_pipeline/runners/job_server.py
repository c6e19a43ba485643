"""Flink, Spark and any other engine behind a Beam job server: submitting a job, and following it."""

import collections
import concurrent.futures
import contextlib
import re
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

from beam_pipeline.dataset import progress, staging
from beam_pipeline.dataset.moves import finish_commit
from beam_pipeline.dataset.workspace import METRICS, Workspace
from beam_pipeline.files import storage
from beam_pipeline.runners.base import Watcher
from beam_pipeline.runners.portable import FIRST_POLL_SECONDS, Portable
from beam_pipeline.stages.base import error_in
from tpuprep.errors import TpuprepError

# Or each stage would start its workers, and import TensorFlow, anew. The user's own flags come later, and win.
_DEFAULTS = ["--environment_cache_millis=60000"]
# Flink would otherwise wait for all the slots of --parallelism, though a machine may be gone.
_AFTER_A_FAILURE = ["--execution_mode_for_batch=BATCH_FORCED"]
_ATTEMPTS = 3  # Flink by itself gives a batch job up when one worker dies.
_LONGEST_POLL_SECONDS = 5
_JAVA_FRAME = re.compile(r"\s+(at [\w$.<>/]+\(.*|\.\.\. \d+ more)")
_LINES_SHOWN = 12


class JobServer(Portable):
    def __init__(self, beam_args: list[str], watcher: Watcher, analyses: bool, runs_model: bool) -> None:
        super().__init__([*_DEFAULTS, *beam_args], watcher, analyses, runs_model)
        self._temporary = PipelineOptions(beam_args).view_as(GoogleCloudOptions).temp_location

    def workspace(self, output: str, run: str) -> Workspace:
        workspace = Workspace(output, run, keeps_notes=True)
        if self._temporary:
            self.callback(storage.remove_tree, self.transform_folder(workspace))
        return workspace

    def transform_folder(self, workspace: Workspace) -> str:
        if self._temporary:
            return f"{storage.absolute(self._temporary)}/tpuprep-{workspace.run}"
        return super().transform_folder(workspace)

    def clean_up(self, workspace: Workspace) -> None:
        storage.remove_tree(workspace.scratch)
        staging.remove_if_unused(workspace.output)

    def run(
        self, name: str, stages: beam.PTransform, workspace: Workspace, total: int | None = None, last: bool = False
    ) -> bool:
        for attempt in range(1, _ATTEMPTS + 1):
            storage.remove_tree(workspace.notes)
            result = self._submit(name, stages, workspace)
            try:
                self._follow(result, workspace, total)
                return True
            except KeyboardInterrupt:
                result.cancel()
                raise
            except Exception as error:
                if users_error := error_in(str(error)):
                    raise users_error from None
                # A job that was cancelled, or that we have lost sight of, is not submitted again.
                cause, has_failed = _without_frames(error), "in state FAILED" in str(error)
            if attempt == _ATTEMPTS or not has_failed:
                break
            if last and finish_commit(workspace.output):  # It failed with its files on their way into place.
                return True
            self.beam_args = [*(flag for flag in _AFTER_A_FAILURE if flag not in self.beam_args), *self.beam_args]
            self.watcher.say(f"The {name} job failed, and is submitted again: {cause[-1]}")
        raise TpuprepError(
            f"The {name} job did not finish:",
            *cause,
            "See the engine's logs, and its settings in docs/flink.md. The same command resumes from finished shards.",
        )

    def _submit(self, name: str, stages: beam.PTransform, workspace: Workspace) -> Any:
        pipeline = self.pipeline(name, stages, workspace)
        runner = type(pipeline.runner).__name__
        try:
            result = pipeline.run()
        except Exception as error:
            raise TpuprepError(
                f"{runner} did not accept the {name} job:",
                *(_without_frames(error) or ["Its job server does not answer."]),
                "Check the job server's address or jar, and the options in docs/flink.md.",
            ) from None
        self.watcher.say(f"Running the {name} job on {runner}.")
        return result

    def _follow(self, result: Any, workspace: Workspace, total: int | None) -> None:
        counts, pause = collections.Counter[str](), FIRST_POLL_SECONDS
        waiter = concurrent.futures.ThreadPoolExecutor(1)
        ended = waiter.submit(result.wait_until_finish)
        waiter.shutdown(wait=False)
        has_ended = False
        while not has_ended:  # The last look shows how far a job had come when it failed.
            has_ended = bool(concurrent.futures.wait([ended], pause).done)
            with contextlib.suppress(TpuprepError, OSError):  # A job is not lost for want of its counts.
                counts += progress.collect(workspace.notes)
                self.watcher.progress(counts, total)
            pause = min(pause * 1.1, _LONGEST_POLL_SECONDS)
        ended.result()
        self.watcher.progress(_counters(result), total)


def _counters(result: Any) -> dict[str, int]:
    """The runner's own, which are whole."""
    counts: dict[str, int] = {}
    with contextlib.suppress(Exception):  # Not every runner has them.
        for counter in result.metrics().query()["counters"]:
            if counter.key.metric.namespace == METRICS:
                counts[counter.key.metric.name] = counts.get(counter.key.metric.name, 0) + counter.attempted
    return counts


def _without_frames(error: Exception) -> list[str]:
    lines = [line[:300] for line in str(error).splitlines() if line.strip(" \t]") and not _JAVA_FRAME.fullmatch(line)]
    return lines[-_LINES_SHOWN:]
