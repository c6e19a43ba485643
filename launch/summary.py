"""What is printed after a run, and for `--dry-run`."""

import math
import shlex
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from launch.terminal import columns
from tpuprep.errors import counted, size_text
from tpuprep.manifest import (
    FINDINGS,
    REJECTS,
    REPORT,
    Manifest,
    has_catalog,
    hours_text,
    score_lines,
    stored_shapes,
    unused_lines,
)
from tpuprep.roles import with_role

if TYPE_CHECKING:
    from beam_pipeline.dry_run import Estimate

_LEAST_SAVED_SHARE, _LEAST_SAVED_BYTES = 0.6, 2_000_000  # 16 bits alone save a half.


def split_table(manifest: Manifest) -> list[str]:
    splits = manifest["splits"].values()
    table = {"split": list(manifest["splits"]), "examples": [f"{split['examples']:,}" for split in splits]}
    if any(split["inputs"] != split["examples"] for split in splits):
        table["from inputs"] = [f"{split['inputs']:,}" for split in splits]
    if any("audio" in split for split in splits):
        table["hours"] = [hours_text(split) for split in splits]
    table["rejected"] = [f"{split['rejected']:,}" for split in splits]
    for setting, heading in (("long_clips", "trimmed"), ("truncate", "cut")):
        if manifest["settings"].get(setting):
            table[heading] = [f"{split['shortened']:,}" for split in splits]
    for side in (side for side, info in manifest["vocabularies"].items() if info["tokenizer"] != "label"):
        table[f"unknown {side} tokens"] = [f"{split.get('unknown_rate', {}).get(side, 0):.2%}" for split in splits]
    table["shards"] = [f"{len(split['shards']):,}" for split in splits]
    table["size"] = [size_text(sum(shard["bytes"] for shard in split["shards"])) for split in splits]
    return columns([list(table), *zip(*table.values(), strict=True)]) + _language_table(manifest)


def _language_table(manifest: Manifest) -> list[str]:
    sides = [side for side, info in manifest["vocabularies"].items() if info["tokenizer"] != "label"]
    rows = [
        (f"{name}, {language}", f"{figures['inputs']:,}", *(f"{figures['unknown_rate'][side]:.2%}" for side in sides))
        for name, split in manifest["splits"].items()
        for language, figures in split.get("languages", {}).items()
    ]
    return columns([("language", "inputs", *(f"unknown {side} tokens" for side in sides)), *rows]) if rows else []


def feature_table(features: Mapping[str, Any], buckets: list[int] | None) -> list[str]:
    packed = {"samples": ("int16", "[samples]"), "compact_frames": ("float16", "[real frames, bins]")}
    rows = [
        (name, *packed[f["role"]])
        if f["role"] in packed
        else (name, f["dtype"], str(f["shape"]).replace("None", "bucket") + ", made on loading" * ("from" in f))
        for name, f in features.items()
    ]
    return columns(rows, numbers=False) + ([f"  bucket is one of {', '.join(map(str, buckets))}"] if buckets else [])


def vocabulary_line(manifest: Manifest) -> Iterator[str]:
    labels = sorted({label for split in manifest["splits"].values() for label in split.get("labels", ())})
    shown = f" ({', '.join(label[:30] for label in labels[:6])}{', ...' if labels[6:] else ''})"
    sizes = [
        f"{info['size']:,} labels{shown}" if name == "label" else f"{name} {info['size']:,} ({info['tokenizer']})"
        for name, info in manifest["vocabularies"].items()
    ]
    if model := manifest.get("model"):
        revision = f", revision {model['revision']}" if model["revision"] else ""
        yield f"Model: {model['name']} ({model['type']}{revision})"
    if sizes:
        yield f"Vocabulary: {', '.join(sizes)}"


def summary(manifest: Manifest, directory: str) -> Iterator[str]:
    yield from split_table(manifest)
    shapes = [f"{name} {f['shape']}" for name, f in manifest["features"].items() if f["shape"] and f["role"] != "mask"]
    if shapes:
        yield f"Shapes as stored: {', '.join(shapes[:4])}".replace(
            "None", "/".join(map(str, manifest["buckets"] or []))
        )
    yield from vocabulary_line(manifest)
    for name, split in manifest["splits"].items():
        if reasons := split["rejected_by_reason"]:
            counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
            yield f"Rejected from {name}: {counts} (see {REJECTS})"
    if manifest["leaks"] and len(manifest["splits"]) > 1:
        yield f"Leaks between splits: {', '.join(f'{count:,} {kind}' for kind, count in manifest['leaks'].items())}"
    yield from finding_lines(manifest, directory)
    yield from (f"Not used: {line}" for line in unused_lines(manifest))
    unused = manifest.get("unused", {}).get("audio", {}).get("examples", ())
    if "silence" in manifest["settings"] and any("/_background_noise_/" in path for path in unused):
        yield "With --silence, the background noise becomes a class of its own."
    yield from (f"Warning: {warning}" for warning in manifest["warnings"])
    yield from _smaller_store(manifest)
    if manifest["settings"].get("report_audio"):
        yield "The report holds a few of the clips; --no-report-audio leaves them out."
    yield f"The dataset is in {directory}. Open {REPORT} there to see it."


def _smaller_store(manifest: Manifest) -> Iterator[str]:
    if manifest["settings"].get("store") != "features":
        return
    size = sum(shard["bytes"] for split in manifest["splits"].values() for shard in split["shards"])
    saved = 0.0
    for split in manifest["splits"].values():
        for name in split["real_share"].keys() & with_role(manifest, "input_frames", "target_frames").keys():
            values = (s["examples"] * math.prod(stored_shapes(manifest, s["bucket"])[name]) for s in split["shards"])
            saved += sum(values) * (4 - 2 * split["real_share"][name])
    if manifest["settings"]["compression"] == "none" and saved > max(_LEAST_SAVED_SHARE * size, _LEAST_SAVED_BYTES):
        yield f"With --store compact, these {size_text(size)} would be about {size_text(size - saved)}."


def finding_lines(manifest: Manifest, directory: str) -> Iterator[str]:
    yield from score_lines(manifest)
    for kind, found in manifest.get("findings", {}).items():
        example, count = found["examples"][0], sum(found["splits"].values())
        where = f" in {counted(count, 'example')}, such as {example['id']}" if count else ""
        yield f"Found {kind}{where}: {example['detail']}"
    if kinds := ",".join(kind for kind, found in manifest.get("findings", {}).items() if found["splits"]):
        removal = f"To take them out: {shlex.join(['tpuprep', 'remove', directory, '--findings', kinds])}"
        remedy = (
            removal if has_catalog(manifest) else f"With --overwrite, --drop-findings {kinds} drops them from train."
        )
        yield f"Those examples are kept, and listed in {FINDINGS}. {remedy}"


def dry_run_summary(estimate: "Estimate") -> Iterator[str]:
    yield from estimate.layouts
    yield "Features (sizes that come from the data are the sample's):"
    yield from feature_table(estimate.features, estimate.buckets)
    yield "Estimated from a sample:"
    rows = [
        (name, f"{s['examples']:,}", f"{s['rejected']:,}", f"{s['shards']:,}", size_text(s["bytes"]))
        for name, s in estimate.splits.items()
    ]
    yield from columns([("split", "examples", "rejected", "shards", "size"), *rows])
    if estimate.stores:
        yield f"Size: {', '.join(f'{size_text(size)} with --store {name}' for name, size in estimate.stores.items())}"
    yield from (f"Warning: {warning}" for warning in estimate.warnings)
    yield f"About {size_text(sum(split['bytes'] for split in estimate.splits.values()))} in all. Nothing was written."
