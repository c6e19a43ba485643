"""The content of `dataset.json`."""

import collections
import importlib.metadata
import platform
from collections.abc import Mapping, Sequence
from typing import Any

import tpuprep
from beam_pipeline.dataset import rejects
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.rejects import Account
from beam_pipeline.dataset.shards import named_shards
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.dataset.written import Written
from beam_pipeline.rows.counts import IndexCounts, ShardCounts, within
from tpuprep.manifest import Manifest, offsets_path, stored_shapes
from tpuprep.manifest_types import File, Split

_LIBRARIES = ["apache-beam", "tensorflow", "tensorflow-text", "tensorflow-transform", "tfx-bsl", "numpy", "pyarrow"]
_LIBRARIES += ["sentencepiece", "soundfile", "soxr", "av"]
_HISTOGRAM_BARS = 32
_SPEAKERS_NAMED = 10


def accounts_of(index: IndexCounts, written: Written) -> dict[str, Account]:
    """Each split's account, now that its shards are written."""
    accounts = {}
    for name, before in rejects.accounts(index).items():
        counts = written.total(name)
        examples = sum(shard.receipt.file["examples"] for shard in written.shards if shard.receipt.place.split == name)
        rejected = counts.rejected + collections.Counter(before.rejected)
        accounts[name] = Account(examples, counts.inputs, dict(sorted(rejected.items())))
    return accounts


def unused_in(index: IndexCounts, workspace: Workspace) -> dict[str, Any]:
    return {
        kind: {"count": count, "examples": [workspace.shown(example) for example in index.unused.of(kind)]}
        for kind, count in sorted(index.unused.counts.items())
    }


def describe(
    build: Build, graph: Mapping[str, Any], index: IndexCounts, written: Written
) -> tuple[Manifest, dict[str, str]]:
    """The manifest of the written shards, and the file in the build that becomes each of them or goes with one.

    It has no `warnings` yet, and its `files` are only those that go with shards.
    """
    job = build.job
    listed_leaks = [kind for kind in job.leak_check.kinds if kind != "speakers" or index.with_speaker]
    manifest: Manifest = {
        "format_version": build.fitted.format_version,
        "job": job.name,
        "fingerprint": build.fingerprint,
        "settings_digest": job.settings_digest,
        "settings": build.fitted.settings,
        "command": list(job.command),
        "versions": {"tpuprep": tpuprep.__version__, "python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "features": graph["features"],
        "graph": graph["graph"],
        "vocabularies": graph["vocabularies"],
        "buckets": build.fitted.buckets or None,
        "splits": {},
        "leaks": {kind: index.leaks[kind] for kind in (*listed_leaks, *sorted(+index.leaks))},
        "unused": unused_in(index, build.workspace),
        "files": [],
    }
    manifest |= {"model": job.model.info} if job.model else {}
    sources, accounts, named = (
        dict[str, str](),
        accounts_of(index, written),
        named_shards((s.receipt for s in written.shards), job),
    )
    for receipt, catalog_file, _ in (shard for shard in written.shards if shard.receipt.place.number in named):
        entry = named[receipt.place.number].entry
        beside = {offsets_path(entry["path"]): receipt.offsets, entry.get("catalog", ""): catalog_file}
        manifest["files"] += [file | {"path": path} for path, file in beside.items() if file]
        moved = beside | {entry["path"]: receipt.offsets and receipt.file}
        sources |= {path: f"{build.folder}/{file['path']}" for path, file in moved.items() if file}
    if job.has_catalog:
        manifest["catalog"] = {"clips_without_files": written.total().clips_without_files}
    for name, account in accounts.items():
        shards = [shard.entry for shard in named.values() if shard.split == name]
        manifest["splits"][name] = {
            "examples": account.examples,
            "inputs": account.inputs,
            "rejected": sum(account.rejected.values()),
            "rejected_by_reason": account.rejected,
            **_figures(manifest, counts := written.total(name), shards),
            **_audio(manifest, counts),
            **({"languages": _by_language(manifest, name, shards, written)} if job.has_languages else {}),
            "shards": shards,
        }
    return manifest, sources


def _figures(manifest: Manifest, counts: ShardCounts, shards: list[File]) -> Split:
    figures: Split = {"shortened": counts.shortened, "real_share": {}, "lengths": {}}
    if shards:
        for feature in sorted({feature for feature, _ in counts.lengths}):
            lengths, longest = within(counts.lengths, feature), manifest["graph"]["outputs"][feature]["shape"][0]
            room = sum(shard["examples"] * stored_shapes(manifest, shard["bucket"])[feature][0] for shard in shards)
            figures["real_share"][feature] = round(sum(length * count for length, count in lengths.items()) / room, 4)
            step = longest // _HISTOGRAM_BARS + 1
            bars = [0] * (longest // step + 1)
            for length, count in lengths.items():
                bars[length // step] += count
            figures["lengths"][feature] = {
                "shortest": min(lengths),
                "longest": max(lengths),
                "step": step,
                "counts": bars,
            }
    figures |= _tokens(counts)
    if counts.labels:
        figures["labels"] = dict(sorted(counts.labels.items()))
    return figures


def _audio(manifest: Manifest, counts: ShardCounts) -> Split:
    """What is known of the clips, by the graph's input, and of their speakers."""
    audio = {}
    for name, seconds in _seconds(manifest, counts).items():
        rate = manifest["graph"]["inputs"][name]["sample_rate"]
        audio[name] = {
            "seconds": seconds,
            "shortest": round(-counts.extremes[name, -1] / rate, 3),
            "longest": round(counts.extremes[name, 1] / rate, 3),
            "sources": {
                f"{kind} at {hz} Hz": n for (clip, kind, hz), n in sorted(counts.sources.items()) if clip == name
            },
        }
    commonest = sorted(counts.speakers.items(), key=lambda item: (-item[1], item[0]))[:_SPEAKERS_NAMED]
    figures: Split = {"audio": audio} if audio else {}
    if commonest:
        figures["speakers"] = {"count": len(counts.speakers), "commonest": dict(commonest)}
    return figures


def _seconds(manifest: Manifest, counts: ShardCounts) -> dict[str, float]:
    inputs = manifest["graph"]["inputs"]
    return {name: round(samples / inputs[name]["sample_rate"], 3) for name, samples in sorted(counts.samples.items())}


def _by_language(manifest: Manifest, split: str, shards: Sequence[File], written: Written) -> dict[str, dict[str, Any]]:
    figures: dict[str, dict[str, Any]] = {}
    for language in sorted({shard["language"] for shard in shards}):
        counts = written.total(split, language)
        examples = sum(shard["examples"] for shard in shards if shard["language"] == language)
        figures[language] = {"examples": examples, "inputs": counts.inputs, **_tokens(counts)}
        figures[language] |= {"seconds": sum(seconds.values())} if (seconds := _seconds(manifest, counts)) else {}
    return figures


def _tokens(counts: ShardCounts) -> Split:
    tokens = dict(sorted((+counts.tokens.all).items()))
    rates = {side: round(counts.tokens.unknown[side] / count, 6) for side, count in tokens.items()}
    return {"tokens": tokens, "unknown_rate": rates} if tokens else {}
