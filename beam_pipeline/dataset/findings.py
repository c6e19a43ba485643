"""`findings.jsonl`, and what `dataset.json` and the report say of it."""

import dataclasses
import heapq
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from beam_pipeline.dataset import rejects
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.rows.counts import Counts, IndexCounts, Occurrences, ShardCounts, within
from beam_pipeline.rows.findings import WARNING, Finding, findings_of
from beam_pipeline.rows.hashing import hashes, shares
from beam_pipeline.rows.scores import WRONG_TRANSCRIPT, WRONG_TRANSLATION
from beam_pipeline.rows.table import Row, Rows, equal
from tpuprep.manifest import FINDINGS, TRAIN, Manifest

SAMPLES = 6
SAMPLE = "sample"  # In place of a kind, for an example that is shown though nothing is wrong with it.
_SHOWN_OF_A_KIND = 3
_SHOWN = {SAMPLE: SAMPLES, WRONG_TRANSCRIPT: 8, WRONG_TRANSLATION: 8}


class Shown(NamedTuple):
    """An example for the report. Those of one kind sort with the gravest first."""

    order: tuple[float, str, str]
    detail: str
    row: Row


@dataclasses.dataclass
class Listed(Counts):
    """Findings that are in `files`: their number by kind and split, and the examples to show of each kind.

    `warned` counts the rows that have each warning.
    """

    files: list[str] = dataclasses.field(default_factory=list)
    counts: Counter[tuple[str, str]] = dataclasses.field(default_factory=Counter)
    shown: dict[str, list[Shown]] = dataclasses.field(default_factory=dict)
    warned: Occurrences = dataclasses.field(default_factory=Occurrences)

    def merge(self, other: Self) -> Self:
        self.files += other.files
        self.warned += other.warned
        self.counts.update(other.counts)
        for kind, more in other.shown.items():
            both = sorted([*self.shown.get(kind, ()), *more], key=lambda example: example.order)
            self.shown[kind] = both[: _SHOWN.get(kind, _SHOWN_OF_A_KIND)]
        return self


def list_findings(rows: Rows, workspace: Workspace) -> Listed:
    """Writes the findings of one shard's rows to a file."""
    listed, lines, found = Listed(), [], list(findings_of(rows))
    # Samples are a shard's first rows, which are in no order, and quick to read. Those of train without findings win.
    shown = sorted({*(row for row, _ in found), *range(min(SAMPLES, len(rows)))})
    named = dict(zip(shown, rows.select(["id", "split", "location"]).take(shown).to_pylist(), strict=True))
    candidates: dict[str, list[tuple[tuple[float, str, str], str, int]]] = {}
    for row, finding in found:
        name, split, location = named[row].values()
        if finding.kind == WARNING:
            listed.warned.add(json.dumps(finding.value), finding.detail or name)
            continue
        lines.append(finding.line(name, split, location))
        listed.counts[finding.kind, split] += 1
        candidates.setdefault(finding.kind, []).append(((-finding.gravity, name, split), finding.detail, row))
    if lines:
        storage.write(path := workspace.new_file("findings"), b"".join(lines))
        listed.files.append(path)
    suspects, firsts = {row for some in candidates.values() for _, _, row in some}, rows[:SAMPLES]
    draws = shares(hashes(firsts["id"], "shown")) + ~equal(firsts, "split", TRAIN)
    candidates[SAMPLE] = [
        ((draw + 2 * (row in suspects), named[row]["id"], named[row]["split"]), "", row)
        for row, draw in enumerate(draws.tolist())
    ]
    for kind, some in candidates.items():
        gravest = heapq.nsmallest(_SHOWN.get(kind, _SHOWN_OF_A_KIND), some)
        listed.shown[kind] = [Shown(order, detail, rows.slice(row, 1).to_pylist()[0]) for order, detail, row in gravest]
    return listed


def write_findings(
    build: Build, manifest: Manifest, listed: Listed, index: IndexCounts, written: ShardCounts
) -> dict[str, Any]:
    """Writes the file into the build, and gives the manifest's `findings`. With no catalog, the earlier ones stay."""
    workspace, inspection = build.workspace, build.job.inspection
    kinds, inspectors = (inspection.kinds, inspection.inspectors) if inspection else ({}, ())
    found = {
        kind: {"splits": within(listed.counts, kind), "examples": [_example(example, workspace) for example in shown]}
        for kind, shown in listed.shown.items()
        if kind != SAMPLE
    }
    lines = []
    for inspector in inspectors:
        for split, finding in inspector.of_corpus(manifest, index, written):
            lines.append(finding.line(None, split, None))
            _add_of_corpus(found, split, finding)
    earlier = {} if build.job.has_catalog else (build.job.changed or {}).get("findings", {})
    renewed = [name for name, kind in kinds.items() if kind.of_corpus and (name in found or name.endswith("labels"))]
    lasting = [kind for kind in earlier if kind not in renewed]
    lines += _earlier_lines(workspace.output, lasting) if lasting else ()
    for kind in lasting:
        new = found.get(kind, {"splits": {}, "examples": []})
        found[kind] = {
            "splits": dict(Counter(earlier[kind]["splits"]) + Counter(new["splits"])),
            "examples": [*new["examples"], *earlier[kind]["examples"]][:_SHOWN_OF_A_KIND],
        }
    storage.write(others := workspace.new_file("findings"), b"".join(lines))
    rejects.gather([*sorted(listed.files), others], f"{build.folder}/{FINDINGS}", workspace)
    return {kind: found[kind] for kind in kinds if kind in found}


def _example(shown: Shown, workspace: Workspace) -> dict[str, Any]:
    return {"id": shown.row["id"], "split": shown.row["split"], "detail": workspace.shown(shown.detail)}


def _add_of_corpus(found: dict[str, Any], split: str | None, finding: Finding) -> None:
    examples = found.setdefault(finding.kind, {"splits": {}, "examples": []})["examples"]
    if len(examples) < _SHOWN_OF_A_KIND:
        examples.append({"id": None, "split": split, "detail": finding.detail})


def _earlier_lines(output: str, kinds: list[str]) -> Iterator[bytes]:
    for line in rejects.read_rejects(f"{output}/{FINDINGS}"):
        if line["kind"] in kinds:
            yield json.dumps(line).encode() + b"\n"
