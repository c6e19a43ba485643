"""A run on this machine, with workers in forked processes where that is safe, and otherwise in threads."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import tempfile
import threading
import traceback
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_pipeline.dataset import staging
from beam_pipeline.dataset.workspace import Workspace, abandoned
from beam_pipeline.files import storage
from beam_pipeline.models.choice import ModelChoice, try_model
from beam_pipeline.runners.base import Runner, Watcher
from beam_pipeline.runners.local import model_server
from beam_pipeline.runners.local.dealer import Dealer, Worker
from beam_pipeline.runners.local.forks import Fork
from beam_pipeline.runners.local.harness import Harness
from beam_pipeline.settings.machine import cores
from beam_pipeline.stages.base import error_in

_POLL_SECONDS = 0.2
_MOST_COPIES, _ON_A_GPU = 8, 2  # Of a model. Further cores become its threads.


class Local(Runner):
    is_local = True

    def __init__(self, beam_args: list[str], watcher: Watcher, workers: int | None, fork: bool) -> None:
        super().__init__(beam_args, watcher)
        direct = PipelineOptions(beam_args).view_as(DirectOptions)
        given = any(argument.startswith("--direct_num_workers") for argument in beam_args)
        self._count = workers or (given and direct.direct_num_workers) or cores()
        self._is_count_given, self._copies = bool(workers or given), 1
        self._workers: list[Worker] = []
        if direct.direct_running_mode == "in_memory":  # In any other mode, Beam starts workers of its own.
            self.callback(self._stop_workers)
            self._workers += (Fork() if fork and number else Harness() for number in range(self._count))
        self._folder = self.enter_context(tempfile.TemporaryDirectory(prefix="tpuprep-", ignore_cleanup_errors=True))
        self._progress_file = f"{self._folder}/progress"

    def workspace(self, output: str, run: str) -> Workspace:
        return Workspace(output, run, self._progress_file, shared=self._folder, shuffles_in_memory=True)

    def run(
        self, name: str, stages: beam.PTransform, workspace: Workspace, total: int | None = None, last: bool = False
    ) -> bool:
        return self._run_on(self._workers, name, stages, workspace, total)

    def placed(self, model: ModelChoice) -> ModelChoice:
        """The model is fetched and tried here, once, and not by all the workers at a time."""
        model_server.start()
        with concurrent.futures.ProcessPoolExecutor(1, model_server.CONTEXT) as trial:
            has_gpu = trial.submit(try_model, model).result()
        self._copies = self._count if self._is_count_given else min(self._count, _ON_A_GPU if has_gpu else _MOST_COPIES)
        return dataclasses.replace(model, threads=max(cores() // self._copies, 1))

    def run_model(self, name: str, stages: beam.PTransform, workspace: Workspace, total: int) -> None:
        with contextlib.ExitStack() as running:
            forks = [running.enter_context(contextlib.closing(Fork(model_server.CONTEXT))) for _ in range(self._copies)]
            self._run_on(forks, name, stages, workspace, total)

    def _run_on(
        self, workers: Sequence[Worker], name: str, stages: beam.PTransform, workspace: Workspace, total: int | None
    ) -> bool:
        options = PipelineOptions(self.beam_args, save_main_session=False)
        options.view_as(DirectOptions).direct_num_workers = 1 if workers else self._count
        pipeline = beam.Pipeline(Dealer(workers) if workers else FnApiRunner(), options)
        pipeline | name.capitalize() >> stages

        storage.write(self._progress_file, b"")
        ended = threading.Event()
        follower = threading.Thread(target=self._follow, args=(ended, total), daemon=True)
        follower.start()
        try:
            wait_for(pipeline)
        except BaseException:
            abandoned.add(workspace.run)
            self._stop_workers()
            raise
        finally:
            ended.set()
            follower.join()
        return True

    def _stop_workers(self) -> None:
        for worker in self._workers:
            worker.close()

    def _follow(self, ended: threading.Event, total: int | None) -> None:
        counts, rest = collections.Counter[str](), ""
        with open(self._progress_file) as file:
            while True:
                finished = ended.wait(_POLL_SECONDS)
                *lines, rest = (rest + file.read()).split("\n")
                for stage, count in map(str.split, lines):
                    counts[stage] += int(count)
                self.watcher.progress(counts, total)
                if finished:
                    return

    def transform_folder(self, workspace: Workspace) -> str:
        return f"{self._folder}/transform"

    def clean_up(self, workspace: Workspace) -> None:
        if storage.is_remote(workspace.output):  # There is no lock there, so other scratch may be in use.
            storage.remove_tree(workspace.scratch)
            return
        staging.clear(workspace.output, "scratch")
        staging.remove_if_unused(workspace.output)


def wait_for(pipeline: beam.Pipeline) -> None:
    try:
        pipeline.run().wait_until_finish()
    except Exception as error:
        if users_error := error_in("".join(traceback.format_exception(error))):
            raise users_error from None
        raise
