"""Choosing the runner from Beam's options."""

import contextlib
import dataclasses
import functools
import io
from collections.abc import Sequence

from apache_beam.io.gcp import gcsio
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from beam_pipeline.jobs.inputs import corpus_paths
from beam_pipeline.runners.base import Runner, Watcher
from beam_pipeline.runners.dataflow import Dataflow, check_packages_are_sent
from beam_pipeline.runners.job_server import JobServer
from beam_pipeline.runners.local.runner import Local
from beam_pipeline.settings import Settings
from beam_pipeline.settings.base import is_built_in
from beam_pipeline.settings.options import flag, function_name, is_function, refuse_beam_dry_run
from tpuprep import gcs
from tpuprep.errors import UsageError


def choose_runner(
    settings: Settings, beam_args: Sequence[str], watcher: Watcher, fork: bool = False, runs_model: bool = False
) -> Runner:
    refuse_beam_dry_run(beam_args)
    options = PipelineOptions(list(beam_args))
    try:
        with contextlib.redirect_stderr(io.StringIO()) as printed:
            options.get_all_options()
    except SystemExit:
        raise UsageError(
            f"Beam does not accept its options: {printed.getvalue().rpartition('error: ')[2].strip()}"
        ) from None
    name = (options.view_as(StandardOptions).runner or "direct").lower().removesuffix("runner")
    # DirectRunner would try to download Prism, and ignores the number of workers when it cannot.
    local = name in ("direct", "fnapi")
    if name != "dataflow" and not settings.wait:
        raise UsageError("--no-wait is for Dataflow: any other run ends with this process. Leave it out.")
    if not local and settings.local_workers:
        raise UsageError("--local-workers is for local runs. Use the runner's own option, such as --num_workers.")
    # Beam keeps the credentials that it makes first for the life of the process, so they must come from these.
    gcs.sign_in_with(functools.partial(gcsio.create_storage_client, options))
    if local:
        return Local(list(beam_args), watcher, settings.local_workers, fork)
    analyses = not (settings.keeps_dataset() or settings.reuse_transform or runs_model)
    if name != "dataflow":
        return JobServer(list(beam_args), watcher, analyses, runs_model)
    check_packages_are_sent(_code_in_packages(settings), list(beam_args))
    # Imported vocabularies and the user's own files are read here and travel in the pipeline, so they may be local.
    paths = [*corpus_paths(settings), settings.output, *filter(None, [settings.reuse_transform])]
    return Dataflow(list(beam_args), watcher, analyses, runs_model, settings.job, paths, settings.wait)


def _code_in_packages(settings: Settings) -> list[str]:
    """The flags that name code which workers import. A FILE.py, a script's function and an inner one travel whole."""
    is_installed = settings.format and not is_built_in(settings.format, settings.formats)
    found = [f"--format {settings.format}"] if is_installed else []
    for name in (field.name for field in dataclasses.fields(settings) if is_function(field)):
        if value := getattr(settings, name):
            place, _, function = (function_name(value) if callable(value) else value).rpartition(":")
            if not (place.endswith(".py") or place == "__main__" or "<" in function):
                found.append(f"{flag(name)} {place}:{function}")
    return found
