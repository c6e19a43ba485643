"""From the settings to an opened reader for each `--input`. This is all the reading that the launcher does."""

import contextlib
import dataclasses
import importlib.metadata
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from beam_pipeline.files import archives, storage
from beam_pipeline.files.listing import printable
from beam_pipeline.files.tars import tar_stem
from beam_pipeline.files.text import Encodings
from beam_pipeline.jobs.reuse import Earlier
from beam_pipeline.jobs.setup import JobKind
from beam_pipeline.readers.audio.webdataset import WebDataset
from beam_pipeline.readers.base import Input, Reader, ReadingOptions
from beam_pipeline.readers.splits import arrival, subset_in
from beam_pipeline.readers.tables import columns
from beam_pipeline.readers.tables.base import TableOptions, has_audio_suffix
from beam_pipeline.readers.tables.shard import is_shard
from beam_pipeline.settings import Settings
from beam_pipeline.settings.base import READER_ENTRY_POINTS, is_built_in
from beam_pipeline.settings.options import flag
from beam_pipeline.settings.splits import parse_input
from beam_pipeline.settings.tables import TableSettings
from tpuprep.errors import TpuprepError, UsageError
from tpuprep.manifest import TRAIN

# Beside the columns, these change what is read, so a run refuses one that no reader acts on.
_MUST_BE_OBEYED = ("target", "audio_root", "time_unit", "label_pattern", "first_channel", "hub_config")


def corpus_paths(settings: Settings) -> list[str]:
    """Every path that may lie inside an archive."""
    values, encodings = vars(settings), settings.encodings() if isinstance(settings, TableSettings) else {}
    return [*settings.input_paths(), *filter(None, [values.get("audio_root")]), *encodings]


def archive_paths(settings: Settings) -> list[str]:
    """Those of them that are unpacked if they do. A shard of samples is read where it lies."""

    def is_a_shard(path: str) -> bool:
        if WebDataset.name not in settings.formats or not (tar_stem(path) and storage.stat(path)):
            return False
        return (
            settings.format == WebDataset.name if settings.format else is_shard(path, "label_column" in vars(settings))
        )

    return [path for path in corpus_paths(settings) if not (path in settings.input_paths() and is_a_shard(path))]


def check_paths(settings: Settings) -> None:
    """Every input exists, and the output is in none of them."""

    def real(path: str) -> str:
        return f"{path if storage.is_remote(path) else os.path.realpath(path)}/"

    for path in corpus_paths(settings):
        if printable(path) != path:
            raise UsageError(f"The path {printable(path)} is not valid UTF-8. Rename it.")
        if not (archives.archive_in(path) or storage.stat(path) or storage.is_folder(path)):
            hint = " A path is never a pattern: give each file its own --input." if set(path) & set("*?") else ""
            raise TpuprepError(f"{path} does not exist, or is no ordinary file or folder. Check the path.{hint}")
    if settings.output:
        for path in settings.input_paths():
            if real(settings.output).startswith(real(path)) or real(path).startswith(real(settings.output)):
                raise UsageError(
                    f"--output {settings.output} overlaps the input {path}, which is never changed. Write elsewhere."
                )


def reading_options(settings: Settings, kind: JobKind[Any], unpacked: Mapping[str, str]) -> ReadingOptions:
    """A job has only some of these settings; the rest stay at their defaults."""
    values = vars(settings)
    if not isinstance(settings, TableSettings):
        return ReadingOptions(kind.row_keys)
    by_path = {unpacked.get(path, path): name for path, name in settings.encodings().items()}
    kind_of_table = None if any(reader.name == settings.format for reader in kind.readers) else settings.format
    writing = Encodings(settings.encoding, by_path), settings.separator, settings.quotes, settings.header
    tables = TableOptions(kind_of_table, *writing, takes_lists=bool(values.get("multi_label")))
    root = values.get("audio_root")
    return ReadingOptions(
        row_keys=kind.row_keys,
        layout=settings.format,
        tables=tables,
        columns={name.removesuffix("_column"): value for name, value in values.items() if _is_role(name) and value},
        other_columns=settings.other_columns(),
        wanted=settings.splits,
        all_columns=bool(settings.row_fn),
        time_unit=values.get("time_unit"),
        audio_root=root and unpacked.get(root, root),
        label_pattern=values.get("label_pattern"),
        silence=values.get("silence", False),
        track=values.get("track"),
        first_channel=values.get("first_channel"),
        hub_config=settings.hub_config,
    )


def _is_role(setting: str) -> bool:
    """Whether it names a column that a reader makes sense of. Languages and translations are passed on as they are."""
    return setting.endswith("_column") and setting not in ("language_column", "translation_column")


def open_readers(
    settings: Settings,
    kind: JobKind[Any],
    earlier: Earlier | None,
    unpacked: Mapping[str, str],
    given: type[Reader] | None,
    all_columns: bool = False,
) -> list[Reader]:
    """`unpacked` gives the path that stands for each one in an archive."""
    readers, usual = [], reading_options(settings, kind, unpacked)
    for input in _inputs(settings, dataclasses.replace(usual, all_columns=True) if all_columns else usual, unpacked):
        layout, reader = given or _layout(settings, kind, input), None
        if earlier and earlier.reading:
            with contextlib.suppress(TpuprepError):
                options = reading_options(settings.changed(**earlier.reading), kind, unpacked)
                reader = layout(dataclasses.replace(input, options=options))
        readers.append(reader or layout(input))
    return readers


def check_flags_are_obeyed(settings: Settings, readers: Sequence[Reader]) -> list[str]:
    """Refuses a setting of reading that no reader acts on. One whose neglect can change nothing gives a warning."""
    obeyed, warnings = {name for reader in readers for name in reader.obeys}, []
    if readers:
        for name, value in vars(settings).items():
            if name in obeyed or value in (None, (), "auto"):
                continue
            cause = f"{flag(name)} has no effect, since {readers[0].input.path} is read as {readers[0].describe()}"
            if name in ("separator", "quotes", "header") and not (readers[0].input.target and value in ("csv", "yes")):
                warnings.append(f"{cause}.")
            elif name in (*_MUST_BE_OBEYED, "quotes", "header") or (_is_role(name) and not columns.is_off(value)):
                raise UsageError(f"{cause}. Leave it out, or give --input a table that it applies to.")
    return warnings


def check_input_names(settings: Settings) -> list[str]:
    """An input without SPLIT= is trained on.

    Beside others, one that is named like held-out data may not be meant so.
    """
    unnamed = [path for split, path in map(parse_input, settings.input) if split is None]
    subsets = {
        path: subset_in(storage.name_of(path).partition(".")[0]) or subset_in(storage.name_of(path)) for path in unnamed
    }
    held_out = [path for path, subset in subsets.items() if subset and arrival(subset) != TRAIN]
    if len(settings.input) > len(held_out):
        for path in held_out:
            split, target = (
                arrival((subsets[path] or "").partition(".")[0]),
                ", and the same for its --target" * bool(vars(settings).get("target")),
            )
            message = (
                f"{path} is named like held-out data, and would be trained on. Say which is meant: "
                f"--input {shlex.quote(f'{split}={path}')} or --input {shlex.quote(f'{TRAIN}={path}')}{target}."
            )
            if any(subset and arrival(subset) == TRAIN for subset in subsets.values()):
                raise UsageError(message)
            return [message.replace("would be", "is")]
    return []


def _layout(settings: Settings, kind: JobKind[Any], input: Input) -> type[Reader]:
    if is_built_in(settings.format, settings.formats):
        # The names that are no reader's are kinds of table.
        return next((reader for reader in kind.readers if reader.name == settings.format), kind.readers[-1])
    if settings.format:
        return _installed_reader(settings.format, settings.job)
    if found := next((reader for reader in kind.readers if reader.recognises(input)), None):
        return found
    has_recordings = settings.job == "asr" and any(input.tree.folders_with(has_audio_suffix, depth=3))
    raise TpuprepError(
        f"{input.path} is in no layout that {settings.job} knows ({', '.join(settings.formats)}). "
        "Give the corpus's folder or its manifest, or name the layout with --format."
        + " For recordings with no text, `tpuprep segment --transcribe-with openai/whisper-small` writes one."
        * has_recordings
    )


def _installed_reader(name: str, job: str) -> type[Reader]:
    """A reader from another package. Its code is loaded only here, once the user has named it."""
    entry = importlib.metadata.entry_points(group=READER_ENTRY_POINTS)[name]
    try:
        reader = entry.load()
    except Exception as error:
        raise TpuprepError(
            f"--format {name}: {entry.value} cannot be loaded ({error!r}). Install its package again."
        ) from None
    if not (isinstance(reader, type) and issubclass(reader, Reader)):
        raise TpuprepError(
            f"--format {name}: {entry.value} is no subclass of beam_pipeline.Reader. Mend its entry point."
        )
    if job not in reader.jobs:
        raise UsageError(
            f"--format {name} is not for {job}. The `jobs` of {entry.value} are: {', '.join(reader.jobs) or 'none'}."
        )
    return reader


def _inputs(settings: Settings, options: ReadingOptions, unpacked: Mapping[str, str]) -> Iterator[Input]:
    inputs = [(split or TRAIN, path) for split, path in map(parse_input, settings.input)]
    targets = [(split or TRAIN, path) for split, path in map(parse_input, vars(settings).get("target", ()))]
    groups: list[tuple[str, list[str], str | None]] = []
    for split, path in inputs:
        target = next((item for item in targets if item[0] == split), None)
        if target:
            targets.remove(target)
        aligned = [
            paths for its_split, paths, _ in groups if its_split == split and _is_npy(path) and _is_npy(paths[0])
        ]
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
        # The files in a folder may be named like another input's.
        if len(groups) > 1 and (first in unpacked or storage.is_folder(first)):
            prefix = f"{tag}/"
        yield Input(
            path=unpacked.get(first, first),
            options=options,
            target=target_path and unpacked.get(target_path, target_path),
            number=number,
            split=None if split == TRAIN else split,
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
