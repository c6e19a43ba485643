"""The audio files and tables that lie in an input and were not read."""

import collections
import contextlib
import functools
import os
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.files import listing, storage
from beam_pipeline.readers.audio.clip_files import DOCUMENTS
from beam_pipeline.readers.base import Reader
from beam_pipeline.readers.splits import subset_in
from beam_pipeline.readers.tables import is_note, languages, table_stem
from beam_pipeline.rows.counts import Occurrences
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.table import TEXT, Rows
from tpuprep.audio.containers import SUFFIXES

_OTHER_TABLES = (".npy", ".npz", ".sgm", ".stm", ".arrow", ".xlsx", ".xls", ".ods", ".list", ".srt", ".vtt", ".tar")
_TRIED_OF_A_KIND = 3  # Of the files with an unknown suffix, FFmpeg is asked about so many.


def input_folders(readers: Sequence[Reader]) -> list[str]:
    """The inputs that are folders, without those that lie in another."""
    paths = {
        path
        for reader in readers
        for path in (reader.input.path, reader.input.target)
        if path and storage.is_folder(path)
    }
    return sorted(path for path in paths if not any(path.startswith(f"{other}/") for other in paths))


def listed(root: str, branches: Iterable[listing.Branch], readers: Sequence[Reader]) -> tuple[Rows, Occurrences]:
    """The audio files in these branches of an input, as `key` and `path`, and the tables that no reader uses."""
    clips, unused, of_other_kinds = [], Occurrences(), collections.defaultdict(list)
    takes_audio = any(key.endswith("audio") for reader in readers for key in reader.input.options.row_keys)
    named = {path for reader in readers for path in (reader.input.path, reader.input.target, *reader.input.siblings)}
    for path in (path for branch in branches for path in storage.names_below(root + branch.path, branch.deep)):
        if listing.is_litter(relative := path[len(root) + 1 :]) or (
            not path.isascii() and listing.printable(path) != path
        ):
            continue
        if listing.suffix_of(path) in SUFFIXES:
            clips.append(path)
        elif path in named:
            continue
        elif _is_table(relative):
            if not any(reader.uses(path) for reader in readers):
                unused.add("tables", path)
        elif takes_audio and listing.suffix_of(path) not in DOCUMENTS:
            of_other_kinds[listing.suffix_of(path)].append(path)
    for paths in of_other_kinds.values():
        if any(map(_has_audio, paths[:_TRIED_OF_A_KIND])):
            clips += paths if listing.suffix_of(paths[0]) else filter(_has_audio, paths)
    return pa.table({"key": _keys(clips), "path": pa.array(clips, TEXT)}), unused


def _has_audio(path: str) -> bool:
    from tpuprep.audio.ffmpeg import has_audio  # FFmpeg takes a while to import, and most corpora need none of it.

    with contextlib.suppress(OSError), storage.reading(path) as file:
        return has_audio(file)
    return False


def _is_table(relative: str) -> bool:
    """Most text files are notes, or go with a clip. One counts only at the top, or if it is named for a split."""
    name, suffix = storage.name_of(relative), listing.suffix_of(relative)
    if is_note(name):
        return False
    if suffix in _OTHER_TABLES or name == "wav.scp" or (table_stem(name) and suffix != ".txt"):
        return True
    is_text = suffix == ".txt" or suffix[1:] in languages.NAMES - {"so", "pl"}
    return is_text and ("/" not in relative or subset_in(name) is not None)


def used(rows: Rows, columns: Sequence[str]) -> Rows:
    """The audio files that these rows name, rejected or not, as `key` and a null `path`."""
    paths = [path for column in columns for path in rows[column].drop_null().unique().to_pylist()]
    return pa.table({"key": _keys(paths), "path": pa.nulls(len(paths), TEXT)})


def _keys(paths: list[str]) -> np.ndarray:
    """A manifest may reach a folder through a link, so folders go by their real names."""
    real = functools.cache(
        lambda folder: folder if storage.is_remote(folder) else listing.printable(os.path.realpath(folder))
    )
    names = [f"{real(folder)}/{name}" for folder, _, name in (path.rpartition("/") for path in paths)]
    return hashes(pa.chunked_array([pa.array(names, TEXT)]))


def never_used(both: Rows) -> Occurrences:
    """From the rows of `listed` and of `used` together."""
    named = both["key"].filter(both["path"].is_null())
    paths = both["path"].filter(pc.invert(pc.is_in(both["key"], named.combine_chunks()))).unique()
    unused = Occurrences()
    unused.add("audio", *paths.sort()[:3].to_pylist(), count=len(paths))
    return unused
