"""The `tpuprep` command. Exit status: 0 done, 1 failed, 2 bad usage, 130 interrupted."""

import argparse
import contextlib
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import tpuprep
from beam_pipeline.files import storage
from launch import arguments, editing, process
from launch.log import Log
from launch.summary import dry_run_summary, summary
from launch.terminal import show
from tpuprep.errors import Crash, TpuprepError, UsageError, counted
from tpuprep.manifest import MANIFEST


def entry() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    process.prepare_imports()
    status = main(sys.argv[1:], own_process=True)
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(status)  # TensorFlow takes a second to shut down, and after a failure its threads may not.


def main(argv: Sequence[str], own_process: bool = False) -> int:
    """With `own_process`, it may change the whole process: fork it, tune it, and send others' output to a log."""
    log, keep_log = None, False
    try:
        parsed = arguments.parse(argv or ["--help"])
        if own_process and parsed.verbose:
            logging.basicConfig(level=logging.INFO, force=True)
        elif own_process:
            log = Log()
        if "beam_args" not in parsed:
            return _COMMANDS[parsed.command](parsed)
        if parsed.command in ("score", "segment"):
            from launch import models

            return models.run(parsed, own_process)
        return _job(parsed, own_process) if "settings" in parsed else editing.run(parsed, own_process)
    except TpuprepError as error:
        keep_log = isinstance(error, Crash)
        show(f"tpuprep: {error}".split("\n"), sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        return 1
    except KeyboardInterrupt:
        show(["tpuprep: interrupted. The same command resumes from the finished shards."], sys.stderr)
        return 130
    except Exception as error:
        if isinstance(error, OSError) and error.errno is not None:
            show([f"tpuprep: {storage.explained(error)}"], sys.stderr)
            return 1
        if not own_process:
            raise
        keep_log = True
        traceback.print_exc()
        show(["tpuprep: that is a fault of ours, not of your input."], sys.stderr)
        return 1
    finally:
        if log:
            log.close(keep_log)
            if keep_log:
                show([f"What TensorFlow and Beam printed is in {log.path}."], sys.stderr)


def _job(parsed: argparse.Namespace, own_process: bool) -> int:
    with process.starting(own_process, parsed.settings.local_workers, parsed.beam_args, parsed.settings) as fork:
        from beam_pipeline.driver import watched_run
        from beam_pipeline.dry_run import estimate
        from launch.progress import Progress

    output = parsed.settings.output
    is_update = parsed.settings.update and output and storage.stat(f"{storage.absolute(output)}/{MANIFEST}")
    if parsed.dry_run and not is_update:
        show(dry_run_summary(estimate(parsed.settings)))
        return 0
    with contextlib.closing(Progress()) as progress:
        manifest = watched_run(parsed.settings, parsed.beam_args, progress, fork, only_plans=parsed.dry_run)
    if parsed.dry_run:
        return 0
    show(summary(manifest, output) if manifest else [f"The dataset is ready once {output}/dataset.json exists."])
    return 0


def _inspect(parsed: argparse.Namespace) -> int:
    if parsed.id or parsed.where is not None:
        from launch import lookup

        show(lookup.shown(tpuprep.load(parsed.directory), parsed.id, parsed.where, parsed.limit, parsed.json))
        return 0
    import tensorflow as tf

    from launch import inspection

    data = tpuprep.load(parsed.directory)
    try:
        show(inspection.as_json(data).split("\n") if parsed.json else inspection.as_text(data))
    except tf.errors.OpError:
        raise TpuprepError(f"{data.directory} has a file that cannot be read. `tpuprep verify` names it.") from None
    return 0


def _verify(parsed: argparse.Namespace) -> int:
    from beam_pipeline.dataset.verify import problems

    directory = storage.absolute(parsed.directory)
    if found := problems(directory):
        raise TpuprepError(
            f"{directory} has {counted(len(found), 'fault')}:",
            *(f"  {problem}" for problem in found),
            "Restore it, or repeat its command with --overwrite.",
        )
    show([f"{directory} is whole: counts, checksums, schema and graph all hold."])
    return 0


def _export(parsed: argparse.Namespace) -> int:
    tpuprep.load(parsed.directory).export(parsed.output)
    show([f"The export is in {parsed.output}."])
    return 0


_COMMANDS = {"inspect": _inspect, "verify": _verify, "export": _export}
