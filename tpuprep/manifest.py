"""The names in a dataset's folder, and the reading of `dataset.json`. docs/format.md describes both."""

import json
import re

from tpuprep.errors import TpuprepError, counted
from tpuprep.manifest_types import Manifest as Manifest
from tpuprep.manifest_types import Split
from tpuprep.roles import described

FORMAT_VERSION = 3  # The newest. A dataset has the oldest version that can hold it.
MANIFEST = "dataset.json"
STAGING = ".staging"
GRAPH = "transform_fn"
REJECTS = "rejects.jsonl"
FINDINGS = "findings.jsonl"
REPORT = "report.html"
CATALOG = "catalog"
LEFT_OUT = "metadata/left_out"
NOISE = "metadata/noise"
TRAIN = "train"
FULL_SCALE = 32768  # A stored sample is its value times this, as a 16-bit integer.
FEATURE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
RESERVED_FEATURES = ("id", "index", "weight")  # Every record or batch has these.

_REQUIRED = ("job", "settings", "features", "graph", "vocabularies", "buckets", "splits", "files")


def parse_manifest(content: bytes, directory: str) -> Manifest:
    """The manifest, if this release can read it."""
    place = f"{directory}/{MANIFEST}"
    try:
        manifest = json.loads(content)
        version = int(manifest["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise TpuprepError(
            f"{place} is damaged, or tpuprep did not write it ({error!r}). Restore it, or use another folder."
        ) from None
    if version > FORMAT_VERSION:
        raise TpuprepError(
            f"{place} has format version {version}, which is newer than this tpuprep reads "
            f"(up to {FORMAT_VERSION}). Upgrade tpuprep."
        )
    if missing := [key for key in _REQUIRED if key not in manifest]:
        raise TpuprepError(f"{place} is damaged: it lacks {', '.join(missing)}. Restore it, or use another folder.")
    try:
        manifest["features"] = described(manifest)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise TpuprepError(f"{place} is damaged ({error!r}). Restore it, or use another folder.") from None
    return manifest


def known_fault(manifest: Manifest, directory: str) -> str | None:
    """What an earlier release is known to have got wrong in this dataset."""
    slow = [info["model"] for info in manifest["vocabularies"].values() if info.get("model") and not info.get("fast")]
    models = {file["crc32c"] for file in manifest["files"] if file["path"] in slow}
    if len(models) > 1 and manifest["versions"]["tpuprep"] in ("0.1.0", "0.2.0"):
        return (
            f"{directory} has wrong ids on one side: tpuprep {manifest['versions']['tpuprep']} gave both sides the "
            "same one of its two SentencePiece models. Make it again with --overwrite."
        )
    return None


def has_catalog(manifest: Manifest) -> bool:
    shards = (shard for split in manifest["splits"].values() for shard in split["shards"])
    return "catalog" in manifest and all("catalog" in shard for shard in shards)


def require_catalog(manifest: Manifest, directory: str) -> None:
    if not has_catalog(manifest):
        raise TpuprepError(
            f"{directory} has no catalog, since a release before 0.4.0 has written examples to it. "
            "It still takes --append. For anything else, make it again with --overwrite."
        )


def removed_examples(manifest: Manifest) -> int:
    """How many all its removals and subsets have taken out."""
    return sum(sum(entry["removed"].values()) for entry in manifest.get("removals", ()))


def no_dataset(directory: str, unfinished: bool) -> TpuprepError:
    """The error for a folder without a manifest."""
    if unfinished:
        return TpuprepError(
            f"{directory} is unfinished: it has no {MANIFEST} yet. Wait for the run, or repeat its command to resume."
        )
    return TpuprepError(f"{directory} is not a dataset: it has no {MANIFEST}. Give the --output of a finished run.")


def stored_shapes(manifest: Manifest, bucket: int) -> dict[str, list[int]]:
    """Each feature's shape in the records of one bucket. A dataset without buckets has only bucket 0."""
    length = buckets[bucket] if (buckets := manifest["buckets"]) else 0
    return {
        name: [length if size is None else size for size in feature["shape"]]
        for name, feature in manifest["features"].items()
    }


def stored_waveforms(manifest: Manifest) -> dict[str, list[str]]:
    """With `--store waveform`: each feature that holds samples, and the spectrogram and length that follow from it."""
    if manifest["settings"].get("store") != "waveform":
        return {}
    return {name: info["outputs"] for name, info in manifest["graph"]["inputs"].items() if info["kind"] == "waveform"}


def record_shapes(manifest: Manifest, bucket: int) -> dict[str, list[int]]:
    """`stored_shapes`, without the spectrograms that are made from samples or compact frames as they are read."""
    return {
        name: shape
        for name, shape in stored_shapes(manifest, bucket).items()
        if "from" not in manifest["features"][name]
    }


def is_decoder(manifest: Manifest) -> bool:
    """Whether it is for a decoder-only model, so that a source and its target make one sequence."""
    return "prompted" in manifest.get("model", {})


def offsets_path(shard: str) -> str:
    """The file that says where each record of a shard starts. It lies apart, so that `train/*` finds only shards."""
    return f"metadata/offsets/{shard.removesuffix('.tfrecord')}.offsets"


def unused_lines(manifest: Manifest) -> list[str]:
    """What lies in the input and was not read: a sentence for each kind."""
    nouns = {"audio": "audio file", "tables": "table", "columns": "column", "lines": "title line"}
    lines = []
    for kind, found in manifest.get("unused", {}).items():
        joint = ", such as" if found["count"] > len(found["examples"]) else ":"
        lines.append(f"{counted(found['count'], nouns.get(kind, kind))}{joint} {'; '.join(found['examples'])}")
    return lines


def hours_text(split: Split) -> str:
    """The hours of a split's audio, with those of any second clip after a plus."""
    hours = (audio["seconds"] / 3600 for audio in split.get("audio", {}).values())
    return " + ".join(f"{amount:,.2f}" if amount >= 0.1 else f"{amount:.4f}" for amount in hours)


def score_lines(manifest: Manifest) -> list[str]:
    """What `tpuprep score` has made of the dataset, in sentences."""
    if not (scores := manifest.get("scores")):
        return []
    lines, model = [], scores["model"]
    for language, found in scores["languages"].items():
        examples = counted(found["examples"], "example") + f" in {language}" * bool(language)
        if found["are_too_few"]:
            lines.append(f"{model} scored {examples}, with too few different labels to calibrate on. None is flagged.")
        elif not found["judged"]:
            lines.append(
                f"{model} cannot tell true labels from mismatched ones among {examples}, so none is flagged. "
                "It may lack the language, or most of the labels may be wrong."
            )
        else:
            lines.append(f"{model} scored {examples}. About {found['share']:.1%} of their labels seemed wrong.")
            if unjudged := found["examples"] - found["judged"]:
                lines[-1] += f" That leaves out {unjudged:,} of a length at which it cannot tell, and flags none."
    is_any_left = {"wrong_transcript", "wrong_translation"} & manifest.get("findings", {}).keys()
    if any(found["judged"] and found["share"] for found in scores["languages"].values()) and not is_any_left:
        lines.append("Those that it flagged have all been removed or corrected since.")
    if lost := scores["without_audio"]:
        lines.append(f"The audio of {counted(lost, 'example')} is gone or has changed, which leaves no score.")
    if any(entry["records"] for entry in manifest.get("appends", [])[scores["appends"] :]):
        lines.append("Examples have been added since. `tpuprep score` would score only those.")
    return lines
