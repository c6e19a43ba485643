"""From settings to a job and its readers. This is all the reading that the launching machine does."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from beam_pipeline import archives, storage
from beam_pipeline.jobs import JOB_TYPES
from beam_pipeline.jobs.base import Job
from beam_pipeline.readers.base import Reader, Source
from beam_pipeline.readers.listing import printable
from beam_pipeline.reuse import with_earlier
from beam_pipeline.settings import Settings
from beam_pipeline.splits import parse_input
from beam_pipeline.workspace import Workspace
from tpuprep.errors import TpuprepError, UsageError
from tpuprep.manifest import TRAIN

_PATHS = ("output", "reuse_transform", "source_vocab", "target_vocab")


def with_absolute_paths(settings: Settings) -> Settings:
    changes: dict[str, Any] = {
        name: storage.absolute(path) for name in _PATHS if (path := getattr(settings, name, None))
    }
    for name in ("input", "target"):
        if given := [parse_input(text) for text in getattr(settings, name, ())]:
            changes[name] = [f"{split + '=' if split else ''}{storage.absolute(path)}" for split, path in given]
    return dataclasses.replace(settings, **changes)


def make_job(settings: Settings) -> Job:
    return JOB_TYPES[settings.job](*with_earlier(with_absolute_paths(settings)))


def input_paths(settings: Settings) -> list[str]:
    return [parse_input(text)[1] for text in (*settings.input, *getattr(settings, "target", ()))]


def check_paths(settings: Settings) -> None:
    """Every input exists, and the output is in none of them."""

    def real(path: str) -> str:
        return f"{path if storage.is_remote(path) else os.path.realpath(path)}/"

    for path in input_paths(settings):
        if printable(path) != path:
            raise UsageError(f"The path {printable(path)} is not valid UTF-8. Rename it.")
        if not (archives.archive_in(path) or storage.stat(path) or storage.is_folder(path)):
            hint = " A path is never a pattern: give each file its own --input." if set(path) & set("*?") else ""
            raise TpuprepError(f"{path} does not exist, or is no ordinary file or folder. Check the path.{hint}")
        output = settings.output and real(settings.output)
        if output and (output.startswith(real(path)) or real(path).startswith(output)):
            raise UsageError(
                f"--output {settings.output} overlaps the input {path}, which is never changed. Write elsewhere."
            )


def unpack(
    settings: Settings, workspace: Workspace, unpack_each: Callable[[list[tuple[storage.Entry, str]]], None]
) -> dict[str, str]:
    """Has the archives among the inputs unpacked, and gives the path that stands for each input in one."""
    found = {path: archive for path in input_paths(settings) if (archive := archives.archive_in(path))}
    folders = {archive: archives.folder_for(archive, workspace.staging) for archive in found.values()}
    if packed := [item for item in folders.items() if not archives.is_unpacked(item[1])]:
        unpack_each(packed)
    workspace.archives.update({folder: archive.path for archive, folder in folders.items()})
    return {path: archives.unpacked_path(path, archive, folders[archive]) for path, archive in found.items()}


def open_readers(job: Job, unpacked: Mapping[str, str]) -> list[Reader]:
    """A reader for each input. `unpacked` gives the folder that stands for each archive path."""
    readers = [_open(job, source) for source in _sources(job.settings, unpacked)]
    job.meet(readers)
    job.notes = [warning for reader in readers for warning in reader.warnings()]
    return readers


def _open(job: Job, source: Source) -> Reader:
    settings = job.settings
    if settings.format:
        kinds = (kind for kind in job.readers if kind.name == settings.format)
        kind = next(kinds, job.readers[-1])  # The other names are kinds of table.
    elif (found := next((kind for kind in job.readers if kind.recognises(source)), None)) is not None:
        kind = found
    else:
        raise TpuprepError(
            f"{source.path} is in no layout that {settings.job} knows ({', '.join(settings.formats)}). "
            "Give the corpus's folder or its manifest, or name the layout with --format."
        )
    if job.earlier and job.earlier.reading:
        with contextlib.suppress(TpuprepError):
            return kind(source, dataclasses.replace(settings, **job.earlier.reading))
    return kind(source, settings)


def _sources(settings: Settings, unpacked: Mapping[str, str]) -> Iterator[Source]:
    inputs = [(split or TRAIN, path) for split, path in map(parse_input, settings.input)]
    targets = [(split or TRAIN, path) for split, path in map(parse_input, getattr(settings, "target", ()))]
    groups: list[tuple[str, list[str], str | None]] = []
    for split, path in inputs:
        target = next((item for item in targets if item[0] == split), None)
        if target:
            targets.remove(target)
        aligned = [paths for own, paths, _ in groups if own == split and _is_npy(path) and _is_npy(paths[0])]
        if aligned:
            aligned[0].append(path)
        elif (group := (split, [path], target and target[1])) in groups:
            raise UsageError(f"{path} is given twice for {split}. Give it once.")
        else:
            groups.append(group)

    firsts = [min(paths) for _, paths, _ in groups]
    for number, (split, paths, target_path) in enumerate(groups):
        first, *siblings = sorted(paths)
        tag = _tag(first, firsts)
        if firsts.count(first) > 1:
            tag = f"{split}-{number + 1}/{tag}"
        named_alike = [storage.name_of(other) for other in firsts].count(storage.name_of(first)) > 1
        prefix = tag.removesuffix(storage.name_of(first)) if named_alike else ""
        if len(groups) > 1 and (
            first in unpacked or storage.is_folder(first)
        ):  # Its files may be named like another's.
            prefix = f"{tag}/"
        yield Source(
            number=number,
            path=unpacked.get(first, first),
            split=None if split == TRAIN else split,
            target=target_path and unpacked.get(target_path, target_path),
            siblings=tuple(unpacked.get(path, path) for path in siblings),
            tag=tag,
            prefix=prefix,
        )


def _is_npy(path: str) -> bool:
    return path.lower().endswith(".npy")


def _tag(path: str, paths: list[str]) -> str:
    """The fewest last folders of a path that no other path ends in."""
    names = path.split("/")
    endings = ("/".join(names[-count:]) for count in range(1, len(names) + 1))
    return next(
        (end for end in endings if not any(other != path and other.endswith(f"/{end}") for other in paths)), path
    )
