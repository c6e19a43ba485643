"""Choosing the runner from Beam's options."""

import contextlib
import io
from collections.abc import Sequence

from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from beam_pipeline.jobs.inputs import corpus_paths
from beam_pipeline.runners.base import Runner, Watcher
from beam_pipeline.runners.dataflow import Dataflow
from beam_pipeline.runners.local.runner import Local
from beam_pipeline.runners.portable import Portable
from beam_pipeline.settings import Settings
from beam_pipeline.settings.options import refuse_beam_dry_run
from tpuprep.errors import UsageError


def choose_runner(settings: Settings, beam_args: Sequence[str], watcher: Watcher, fork: bool = False) -> Runner:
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
    if local:
        return Local(list(beam_args), watcher, settings.local_workers, fork)
    if name != "dataflow":
        return Portable(list(beam_args), watcher)
    # Imported vocabularies and the user's own code are read here and travel in the pipeline, so they may be local.
    paths = [*corpus_paths(settings), settings.output, *filter(None, [settings.reuse_transform])]
    return Dataflow(list(beam_args), watcher, settings.job, paths, settings.wait)
