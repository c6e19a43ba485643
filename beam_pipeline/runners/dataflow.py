"""Dataflow: checks before submitting, and following a job."""

import dataclasses
import os
import time
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions
from apache_beam.runners.runner import PipelineState
from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError

from beam_pipeline.dataset.workspace import METRICS, Workspace
from beam_pipeline.files import storage
from beam_pipeline.jobs.pretrained.files import is_path
from beam_pipeline.models.choice import ModelChoice
from beam_pipeline.runners.base import Watcher
from beam_pipeline.runners.portable import FIRST_POLL_SECONDS, Portable
from beam_pipeline.stages.base import error_in
from tpuprep import gcs
from tpuprep.errors import TpuprepError, UsageError

_LONGEST_POLL_SECONDS = 30
_GPU = "worker_accelerator"
_WAYS_TO_INSTALL = ("extra_packages", "requirements_file", "setup_file", "sdk_container_image")


def check_visible(paths: list[str]) -> None:
    for path in paths:
        if not storage.is_remote(path):
            raise UsageError(
                f"{path} is on this machine, where Dataflow's workers cannot see it. "
                "Give a gs:// path; `gcloud storage cp --recursive` copies a corpus there."
            )


def check_packages_are_sent(needed_by: Sequence[str], beam_args: list[str]) -> None:
    """`needed_by` are the flags that name code in a package of the user's, which workers have to install."""
    given = PipelineOptions(beam_args).get_all_options()
    if needed_by and not any(given[name] for name in _WAYS_TO_INSTALL):
        raise UsageError(
            f"{needed_by[0]} is in a package that Dataflow's workers do not have. "
            "Send it with --extra_package ITS.whl or --requirements_file, or build it into --sdk_container_image."
        )


class Dataflow(Portable):
    def __init__(
        self,
        beam_args: list[str],
        watcher: Watcher,
        analyses: bool,
        runs_model: bool,
        job: str,
        paths: list[str],
        wait: bool,
    ) -> None:
        """`paths` are those that the workers open. Without `wait`, the last job is left running."""
        self._cloud = PipelineOptions(beam_args).view_as(GoogleCloudOptions)
        if missing := [
            f"--{name}" for name in ("project", "region", "temp_location") if not getattr(self._cloud, name)
        ]:
            raise UsageError(f"Dataflow needs {' and '.join(missing)}. See docs/dataflow.md for the whole command.")
        if not storage.is_remote(self._cloud.temp_location):
            raise UsageError(f"--temp_location {self._cloud.temp_location} must be on gs://.")
        if self._cloud.template_location:
            raise UsageError(
                "--template_location cannot work: a run is two jobs, and the second is built from the first's result."
            )
        check_visible(paths)
        super().__init__(beam_args, watcher, analyses, runs_model)
        self._wait = wait
        self._name = self._cloud.job_name or f"tpuprep-{job}-{time.strftime('%m%d-%H%M%S')}-{os.urandom(2).hex()}"

    def check_reachable(self, paths: list[str]) -> None:
        check_visible(paths)

    def check_access(self, workspace: Workspace) -> None:
        gcs.check_bucket(self._cloud.staging_location or self._cloud.temp_location)
        super().check_access(workspace)

    def options(self, name: str) -> PipelineOptions:
        options = super().options(name)
        options.view_as(GoogleCloudOptions).job_name = f"{self._name}-{name}"
        if self.runs_model and name in ("unpack", "index", "write"):  # These would leave a GPU idle.
            given = self._cloud.dataflow_service_options or []
            options.view_as(GoogleCloudOptions).dataflow_service_options = [o for o in given if _GPU not in o] or None
        return options

    def placed(self, model: ModelChoice) -> ModelChoice:
        check_visible([model.name] if is_path(model.name) and model.kind != "voice" else [])
        has_gpu = any(_GPU in option for option in self._cloud.dataflow_service_options or ())
        return dataclasses.replace(model, is_shared=has_gpu and model.kind != "voice")

    def run(
        self, name: str, stages: beam.PTransform, workspace: Workspace, total: int | None = None, last: bool = False
    ) -> bool:
        pipeline = self.pipeline(name, stages, workspace)
        try:
            result = pipeline.run()
        except GoogleAuthError as error:
            raise gcs.expired_credentials(f"the {name} job", error) from None
        except Exception as error:
            raise TpuprepError(
                f"Dataflow did not accept the {name} job:",
                *str(error).strip()[:1000].split("\n"),
                "Check the project, the region and the permissions in docs/dataflow.md.",
            ) from None
        job, cloud = result.job_id(), self._cloud
        link = f"https://console.cloud.google.com/dataflow/jobs/{cloud.region}/{job}?project={cloud.project}"
        self.watcher.say(f"Submitted the {name} job {job}: {link}")
        if last and not self._wait:
            return False
        client = pipeline.runner.dataflow_client
        goes_on = f"The job goes on. To stop it: gcloud dataflow jobs cancel {job} --region {cloud.region}"
        try:
            state = self._follow(result, client, total)
        except KeyboardInterrupt:
            self.watcher.say(goes_on)
            raise
        except GoogleAuthError as error:
            raise TpuprepError(
                *gcs.expired_credentials(f"the {name} job", error).args, f"See {link}", goes_on
            ) from None
        except exceptions.GoogleAPICallError as error:
            raise TpuprepError(f"The {name} job cannot be followed: {error}", f"See {link}", goes_on) from None
        if state != PipelineState.DONE:
            raise TpuprepError(
                f"The {name} job {job} ended as {state}:",
                *_cause(client, job),
                f"Its logs are at {link}. The same command resumes from the finished shards.",
            )
        return True

    def _follow(self, result: Any, client: Any, total: int | None) -> str:
        pause = FIRST_POLL_SECONDS
        while True:
            try:
                state = result.state
            except exceptions.TooManyRequests:  # Beam retries the server's errors, and not this.
                state = PipelineState.UNKNOWN
            self.watcher.progress(_counters(client, result.job_id()), total)
            if PipelineState.is_terminal(state):
                return state
            time.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)


def _counters(client: Any, job: str) -> dict[str, int]:
    try:
        metrics = client.get_job_metrics(job).metrics
    except Exception:  # A job is not lost for want of its counters.
        return {}
    counts: dict[str, int] = {}
    for metric in metrics:
        context = metric.name.context
        if context.get("namespace") == METRICS and context.get("tentative") == "true" and metric.scalar is not None:
            counts[metric.name.name] = counts.get(metric.name.name, 0) + int(metric.scalar)
    return counts


def _cause(client: Any, job: str) -> list[str]:
    try:
        messages = gcs.RETRY(client.list_messages)(job, minimum_importance="JOB_MESSAGE_ERROR")[0]
    except (exceptions.GoogleAPIError, GoogleAuthError) as error:
        return [f"Its messages cannot be had: {error}"]
    texts = [message.message_text for message in messages]
    if users_error := next(filter(None, map(error_in, texts)), None):
        return list(users_error.args)
    return texts[-1].strip()[-1000:].split("\n") if texts else ["No error was logged."]
