"""What all runners on other machines share."""

import copy
import tempfile
import uuid

import apache_beam as beam
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions, WorkerOptions

from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.runners.base import Runner, Watcher
from beam_pipeline.runners.packaging import build_wheel, check_versions
from tpuprep import gcs
from tpuprep.errors import TpuprepError, UsageError

FIRST_POLL_SECONDS = 0.5


class Portable(Runner):
    """Its options pass through, and its workers get the wheel. `analyses` is whether the run makes a graph."""

    def __init__(self, beam_args: list[str], watcher: Watcher, analyses: bool, runs_model: bool) -> None:
        super().__init__(beam_args, watcher)
        check_versions()
        self._wheel = build_wheel(self.enter_context(tempfile.TemporaryDirectory(prefix="tpuprep-")), runs_model)
        self._analyses, self._is_checked, self.runs_model = analyses, False, runs_model

    def options(self, name: str) -> PipelineOptions:
        options = PipelineOptions(self.beam_args)
        setup = options.view_as(SetupOptions)
        setup.save_main_session = False  # Dataflow's default would pickle the launcher's __main__.
        if not options.view_as(WorkerOptions).sdk_container_image:  # An image brings its own copy.
            setup.extra_packages = [*(setup.extra_packages or []), self._wheel]
        return options

    def pipeline(self, name: str, stages: beam.PTransform, workspace: Workspace) -> beam.Pipeline:
        if not self._is_checked:
            self.check_access(workspace)
            self._is_checked = True
        try:
            pipeline = beam.Pipeline(options=self.options(name))
        except ValueError as error:
            raise UsageError(f"Beam does not accept its options: {error}") from None
        pipeline | name.capitalize() >> copy.copy(stages)  # Beam ties a transform to its first pipeline.
        return pipeline

    def check_access(self, workspace: Workspace) -> None:
        """Before the first job, finds what would stop a later one."""
        if self._analyses and storage.is_remote(folder := self.transform_folder(workspace)):
            _check_tensorflow_writes(folder)


def _check_tensorflow_writes(folder: str) -> None:
    """tf.Transform goes through TensorFlow's own client, which signs in by itself."""
    if gcs.is_emulated():
        raise UsageError(
            f"tf.Transform would write to {folder} through TensorFlow, which does not follow STORAGE_EMULATOR_HOST. "
            "Give --temp_location a folder that the workers share."
        )
    try:
        with tf.io.gfile.GFile(path := f"{folder}/{uuid.uuid4().hex}", "wb") as file:
            file.write(b"access")
        tf.io.gfile.remove(path)
    except tf.errors.OpError as error:
        raise TpuprepError(
            f"TensorFlow cannot write to {folder}: {error.message.strip()[:300]}",
            "It signs in by itself, and impersonates no account. Run `gcloud auth application-default login` or set "
            "GOOGLE_APPLICATION_CREDENTIALS to a key file, and let that account write to the bucket.",
        ) from None
