"""`tpuprep score` and `segment`."""

import argparse
import contextlib

from beam_pipeline.files import storage
from beam_pipeline.runners.local import model_server
from launch import process
from launch.summary import finding_lines
from launch.terminal import show
from tpuprep.manifest import REPORT


def run(parsed: argparse.Namespace, own_process: bool) -> int:
    model_server.require_extra(parsed.command)
    if own_process:
        process.prepare_models()
    model_server.start()  # Before `tune` hides the GPU from this process.
    workers = parsed.settings.local_workers if parsed.command == "segment" else parsed.local_workers
    with contextlib.ExitStack() as running:
        if own_process:
            running.callback(model_server.clean_up)
        with process.starting(own_process, workers, parsed.beam_args) as fork:
            from beam_pipeline import editing, scoring
            from beam_pipeline.segmenting.run import segment
            from launch.progress import Progress
        launch = editing.Launch(parsed.beam_args, workers, running.enter_context(contextlib.closing(Progress())), fork)
        if parsed.command == "segment":
            lines = list(segment(parsed.settings, launch))
        else:
            root = parsed.audio_root and storage.absolute(parsed.audio_root)
            manifest = scoring.score(storage.absolute(parsed.directory), parsed.model, parsed.language, root, launch)
            ending = f"Open {REPORT} in {parsed.directory} to see the worst."
            lines = [*finding_lines(manifest, parsed.directory), ending] if manifest else []
    show(lines)
    return 0
