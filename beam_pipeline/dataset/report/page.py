"""Filling in the page."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from beam_pipeline.dataset import graph_files
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.findings import SAMPLE, Listed
from beam_pipeline.dataset.report import tables
from beam_pipeline.dataset.report.charts import charts
from beam_pipeline.dataset.report.examples import ExampleViews
from beam_pipeline.dataset.report.templates import filled
from beam_pipeline.files import storage
from tpuprep.features.conventions import conventions
from tpuprep.manifest import (
    MANIFEST,
    REJECTS,
    TRAIN,
    Manifest,
    has_catalog,
    removed_examples,
    score_lines,
    unused_lines,
)

_REJECTS_SHOWN = 20
_SPLITS_SHOWN = 30
_MOST_COMMAND_CHARACTERS = 20_000
_TABLES = {
    "splits": tables.of_splits,
    "sources": tables.of_sources,
    "languages": tables.of_languages,
    "vocabularies": tables.of_vocabularies,
    "leaks": tables.of_leaks,
    "rejects": tables.of_rejects,
}


def render(
    manifest: Manifest, sources: Mapping[str, str], build: Build, graph: Mapping[str, Any], listed: Listed
) -> str:
    """`sources` says where those of the dataset's files lie that are still in the build."""
    output, splits = build.workspace.output, dict(list(manifest["splits"].items())[:_SPLITS_SHOWN])
    rejects = storage.read(f"{build.folder}/{REJECTS}", 0, 1 << 18).split(b"\n")[:-1][:_REJECTS_SHOWN]
    earlier = [warning for append in manifest.get("appends", ()) for warning in append.get("warnings_before", ())]
    rows = {
        (kind, shown.row["id"], shown.row["split"]): shown.row for kind, some in listed.shown.items() for shown in some
    }
    examples = ExampleViews(build, manifest, sources, lambda: graph_files.load(build, graph), len(rows))
    policy = conventions(manifest).report_policy
    findings = {
        kind: found
        | {
            "examples": [
                example | examples.of(rows.get((kind, example["id"], example["split"])))
                for example in found["examples"]
            ],
            "command": _command_that_drops(kind, manifest, output),
        }
        for kind, found in manifest["findings"].items()
    }
    samples = [
        sample.row | examples.of(sample.row, policy if number < 2 else None)
        for number, sample in enumerate(listed.shown.get(SAMPLE, ()))
    ]
    values = {
        "name": storage.name_of(output),
        "splits": splits,
        "split_count": len(manifest["splits"]),
        "tables": {name: table(splits, manifest) for name, table in _TABLES.items()},
        "charts": list(charts(splits, manifest)),
        "labels": sorted({label for split in manifest["splits"].values() for label in split.get("labels", {})}),
        "untested_labels": dict(_untested_labels(splits)),
        "earlier_warnings": [warning for warning in dict.fromkeys(earlier) if warning not in manifest["warnings"]],
        "score_lines": score_lines(manifest),
        "unused_lines": unused_lines(manifest),
        "kinds": build.job.inspection and build.job.inspection.kinds,
        "findings": findings,
        "samples": samples,
        "has_audio": examples.has_played,
        "removed": removed_examples(manifest),
        "rejects": [json.loads(line) for line in rejects],
        "commands": list(_commands(manifest, output)),
    }
    return filled("page.html", manifest | values)


def _untested_labels(splits: tables.Splits) -> Iterator[tuple[str, list[str]]]:
    """Those of train that each evaluation split lacks."""
    trained = splits.get(TRAIN, {}).get("labels", {})
    for name, split in splits.items():
        if split["examples"] and (lacking := [label for label in trained if label not in split.get("labels", ())]):
            yield name, lacking


def _command_that_drops(kind: str, manifest: Manifest, output: str) -> str | None:
    return shlex.join(["tpuprep", "remove", output, "--findings", kind]) if has_catalog(manifest) else None


def _commands(manifest: Manifest, output: str) -> Iterator[str]:
    """The one that made the dataset, and that of each append or update."""
    by_settings = ["tpuprep", manifest["job"], "--config", f"{output}/{MANIFEST}"]
    runs = [
        manifest.get("command", by_settings),
        *(append["command"] for append in manifest.get("appends", ()) if "command" in append),
    ]
    is_long = sum(len(word) for run in runs for word in run) > _MOST_COMMAND_CHARACTERS
    return (shlex.join([*run, "--output", output]) for run in ([by_settings] if is_long else runs))
