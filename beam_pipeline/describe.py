"""The content of `dataset.json`."""

import importlib.metadata
import platform
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import tpuprep
from beam_pipeline import losses, storage
from beam_pipeline.build import Build, settings_digest
from beam_pipeline.output import checksum
from beam_pipeline.report.warnings import warnings_for
from beam_pipeline.rows import Tally, under
from beam_pipeline.stages.steps import summed
from tpuprep.manifest import FORMAT_VERSION, Manifest, stored_shapes

if TYPE_CHECKING:
    from beam_pipeline.stages.write import Receipt

_LIBRARIES = ["apache-beam", "tensorflow", "tensorflow-text", "tensorflow-transform", "tfx-bsl", "numpy", "pyarrow"]
_LIBRARIES += ["sentencepiece", "soundfile", "soxr", "av"]
_HISTOGRAM_BARS = 32


def file_entry(folder: str, path: str) -> dict[str, Any]:
    entry = storage.stat(f"{folder}/{path}")
    assert entry is not None
    return {"path": path, "bytes": entry.size, "crc32c": checksum(entry.path)}


def describe(
    build: Build, graph: Mapping[str, Any], survey: Tally, receipts: Sequence["Receipt"]
) -> tuple[Manifest, dict[str, str]]:
    """The manifest, without its `files`, and the file in the build that becomes each shard."""
    job = build.job
    manifest: Manifest = {
        "format_version": FORMAT_VERSION,
        "job": job.settings.job,
        "fingerprint": build.fingerprint,
        "settings_digest": settings_digest(job),
        "settings": build.resolved,
        "versions": {"tpuprep": tpuprep.__version__, "python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in _LIBRARIES},
        **{name: graph[name] for name in ("features", "graph", "vocabularies")},
        "buckets": job.buckets or None,
        "splits": {},
        "leaks": {
            kind: survey["shared", kind] for kind in job.leak_kinds if kind != "speakers" or survey["with_speaker",]
        },
    }
    sources = {}
    for name, account in losses.accounts(survey).items():
        own = [receipt for receipt in receipts if receipt.slot.split == name]
        written = [receipt for receipt in own if receipt.file["examples"]]
        shards = []
        for number, receipt in enumerate(written):
            path = f"{name}/part-{number:05}-of-{len(written):05}.tfrecord"
            shards.append(receipt.file | {"path": path, "bucket": receipt.slot.bucket})
            sources[path] = receipt.file["path"]
        tally = summed(receipt.tally for receipt in own)
        reasons = under(
            tally + Tally({("rejected", r): n for r, n in account["rejected_by_reason"].items()}), "rejected"
        )
        manifest["splits"][name] = {
            "examples": sum(receipt.file["examples"] for receipt in written),
            "inputs": tally["inputs",],
            "rejected": sum(reasons.values()),
            "rejected_by_reason": reasons,
            **_figures(manifest, tally, shards),
            "shards": shards,
        }
    manifest["warnings"] = job.notes + warnings_for(manifest, survey)
    return manifest, sources


def _figures(manifest: Manifest, tally: Tally, shards: list[dict[str, Any]]) -> dict[str, Any]:
    figures: dict[str, Any] = {"shortened": tally["trimmed",] + tally["truncated",], "real_share": {}, "lengths": {}}
    for feature in dict.fromkeys(name for name, _ in under(tally, "length")):
        if not shards:
            break
        lengths = under(tally, "length", feature)
        slots = sum(shard["examples"] * stored_shapes(manifest, shard["bucket"])[feature][0] for shard in shards)
        figures["real_share"][feature] = round(sum(length * count for length, count in lengths.items()) / slots, 4)
        step = manifest["graph"]["outputs"][feature]["shape"][0] // _HISTOGRAM_BARS + 1
        counts = [0] * (manifest["graph"]["outputs"][feature]["shape"][0] // step + 1)
        for length, count in lengths.items():
            counts[length // step] += count
        figures["lengths"][feature] = {
            "shortest": min(lengths),
            "longest": max(lengths),
            "step": step,
            "counts": counts,
        }
    if tokens := under(tally, "tokens"):
        figures["unknown_rate"] = {side: round(tally["unknown", side] / count, 6) for side, count in tokens.items()}
    if labels := under(tally, "label"):
        figures["labels"] = labels
    return figures
