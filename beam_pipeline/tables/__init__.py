"""The one way of reading a manifest or a table: CSV, TSV, JSON Lines, Parquet or TMX."""

import dataclasses
import re

from beam_pipeline import storage
from beam_pipeline.settings import TableSettings
from beam_pipeline.tables.base import Hints, Table
from beam_pipeline.tables.delimited import Delimited
from beam_pipeline.tables.jsonl import JsonLines
from beam_pipeline.tables.lines import TextFile
from beam_pipeline.tables.parquet import Parquet
from beam_pipeline.tables.tmx import Tmx

_TABLE_NAME = re.compile(r"(.+?)\.(csv|tsv|tab|psv|txt|jsonl|ndjson|json|parquet|tmx)(\.gz|\.bz2|\.xz)?", re.I)


def table_stem(name: str) -> str | None:
    """'dev.tsv.gz' -> 'dev'. None for a name that is no table's."""
    match = _TABLE_NAME.fullmatch(name)
    return match[1] if match else None


def open_table(path: str, settings: TableSettings, hints: Hints) -> Table:
    """The table, whose kind is told by its content unless `--format` names one."""
    kind = settings.format
    if kind == "parquet" or storage.read(path, 0, 4) == b"PAR1":
        return Parquet(path)
    file = TextFile.open(path, settings.encoding)
    file = dataclasses.replace(file, cr_ends_lines="\r" in file.head and "\n" not in file.head.rstrip())
    start = file.head.lstrip()[:2000]
    if kind == "tmx" or re.match(r"<\?xml|<!DOCTYPE|<tmx\b", start):
        return Tmx(file)
    json_name = re.search(r"\.(jsonl|ndjson|json)(\.\w+)?$", path, re.I) and "{" in start
    if kind == "jsonl" or (kind not in ("tsv", "csv") and (json_name or re.match(r'\[?\s*\{\s*"[^\t]*":', start))):
        return JsonLines(file)
    return Delimited(file, settings, hints)
