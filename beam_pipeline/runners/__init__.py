"""Where pipelines run: on this machine's cores, on Dataflow, or on any other Beam runner."""

import contextlib
import io
from collections.abc import Sequence

from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from beam_pipeline.options import refuse_beam_dry_run
from beam_pipeline.runners.base import Runner, Watcher
from beam_pipeline.runners.dataflow import Dataflow
from beam_pipeline.runners.local import Local
from beam_pipeline.runners.packaging import Remote
from beam_pipeline.settings import Settings
from tpuprep.errors import UsageError

__all__ = ["Watcher", "choose_runner"]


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
        return Local(settings, list(beam_args), watcher, fork)
    return (Dataflow if name == "dataflow" else Remote)(settings, list(beam_args), watcher)
