"""The one way of reading a manifest or a table: CSV, TSV, JSON, Parquet, Arrow or TMX."""

import re

from beam_pipeline.files import storage
from beam_pipeline.files.text import TextFile
from beam_pipeline.readers.splits import starts_with_split
from beam_pipeline.readers.tables import arrow
from beam_pipeline.readers.tables.base import Hints, Table, TableOptions
from beam_pipeline.readers.tables.delimited import Delimited
from beam_pipeline.readers.tables.jsonl import JsonLines
from beam_pipeline.readers.tables.parquet import Parquet
from beam_pipeline.readers.tables.tmx import Tmx, declared_encoding
from tpuprep.errors import TpuprepError

_TABLE_NAME = re.compile(r"(.+?)\.(csv|tsv|tab|psv|txt|jsonl|ndjson|json|parquet|arrow|tmx)(\.gz|\.bz2|\.xz)?", re.I)
_NOTES = ("readme", "license", "licence", "about", "changelog", "citation", "speakers", "chapters", "dataset_info")


def table_stem(name: str) -> str | None:
    """'dev.tsv.gz' -> 'dev'. None for a name that is no table's."""
    match = _TABLE_NAME.fullmatch(name)
    return match[1] if match else None


def is_manifest(name: str) -> bool:
    """Whether a file is named like a list of a corpus's examples. Most text and JSON files go with one clip."""
    match = _TABLE_NAME.fullmatch(name)
    if match and match[2].lower() in ("txt", "json"):
        return starts_with_split(match[1]) or "manifest" in match[1].lower()
    return bool(match) or name == "wav.scp"


def is_note(name: str) -> bool:
    """Whether a file is named like those that describe a corpus and hold none of its examples."""
    return name.lstrip("_").lower().startswith(_NOTES)


def open_table(path: str, options: TableOptions, hints: Hints) -> Table:
    """The table, whose kind is told by its content unless the user has named it."""
    is_parquet = (signature := storage.read(path, 0, 4)) == b"PAR1"
    if signature == arrow.SIGNATURE and options.format is None:
        return arrow.Arrow(path, options.takes_lists)
    if options.format == "parquet" or (is_parquet and options.format is None):
        return Parquet(path, options.takes_lists)
    if is_parquet:
        raise TpuprepError(f"{path} is a Parquet file, not {options.format}. Leave --format out.")
    file = TextFile.open(path, options.encodings.of(path) or declared_encoding(path)).with_old_line_ends()
    match options.format or _kind(file, options):
        case "tmx":
            return Tmx(file)
        case "jsonl":
            return JsonLines(file, keyed_from=1 if hints.names_clip else 3, takes_lists=options.takes_lists)
    return Delimited(file, options, hints)


def _kind(file: TextFile, options: TableOptions) -> str:
    start = file.head.lstrip()[:2000]
    if re.match(r"<\?xml|<!DOCTYPE|<tmx\b", start):
        return "tmx"
    named_json = re.search(r"\.(jsonl|ndjson|json)(\.\w+)?$", file.path, re.I) and "{" in start
    looks_like_json = options.separator == "auto" and re.match(r'\[?\s*\{\s*"[^\t]*":', start)
    return "jsonl" if named_json or looks_like_json else "csv"
