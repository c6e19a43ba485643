"""`tpuprep remove`, `subset` and `export --format parquet`."""

import argparse
import contextlib

from beam_pipeline.files import storage
from launch import process
from launch.summary import summary
from launch.terminal import show
from tpuprep.errors import UsageError


def run(parsed: argparse.Namespace, own_process: bool) -> int:
    _check(parsed)
    with process.starting(own_process, parsed.local_workers, parsed.beam_args) as fork:
        from beam_pipeline import editing
        from beam_pipeline.rows.selection import Selection
        from launch.progress import Progress

    directory, manifest = storage.absolute(parsed.directory), None
    output = storage.absolute(getattr(parsed, "output", directory))
    with contextlib.closing(Progress()) as progress:
        launch = editing.Launch(parsed.beam_args, parsed.local_workers, progress, fork)
        if parsed.command == "remove":
            kinds = [kind.strip() for given in parsed.findings for kind in given.split(",")]
            selection = Selection(parsed.where, _ids_in(parsed.ids) if parsed.ids is not None else (), kinds)
            manifest = editing.remove(directory, selection, parsed.dry_run, launch)
        elif parsed.command == "subset":
            sizes = parsed.hours, parsed.examples, parsed.seed
            manifest = editing.subset(directory, output, parsed.where, *sizes, parsed.overwrite, launch)
        else:
            editing.export(directory, output, launch)
    if manifest:
        show(summary(manifest, getattr(parsed, "output", parsed.directory)))
    return 0


def _check(parsed: argparse.Namespace) -> None:
    if parsed.command == "remove" and parsed.where is None and parsed.ids is None and not parsed.findings:
        raise UsageError("remove needs --where SQL, --ids FILE or --findings KIND,... See `tpuprep remove --help`.")
    if parsed.command == "subset" and parsed.where is None and not (parsed.hours or parsed.examples):
        raise UsageError("subset needs --where SQL, --hours H or --examples N. See `tpuprep subset --help`.")
    if parsed.command == "subset" and parsed.hours and parsed.examples:
        raise UsageError("--hours and --examples do not go together. Leave one of them out.")


def _ids_in(path: str) -> list[str]:
    from beam_pipeline.files.text import TextFile

    file = TextFile.open(storage.absolute(path), None).with_old_line_ends()
    if not (ids := {line.strip() for lines in file.lines() for line in lines.texts.to_pylist()} - {""}):
        raise UsageError(f"--ids {path} is empty. Give one id on each line.")
    return sorted(ids)
