"""The figures of such a dataset after an append: those in its `dataset.json`, joined with those of the new shards."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tpuprep.manifest import Manifest, stored_shapes

Split = Any  # Its figures are joined by their names, which the type of a split does not allow.

_NO_SPLIT: Split = {"examples": 0, "inputs": 0, "shortened": 0, "real_share": {}, "lengths": {}, "shards": []}


def joined(old: Manifest, added: Manifest) -> Manifest:
    """The `splits` of `added` have only the new shards, but all the rejects."""
    splits = {}
    for name, split in added["splits"].items():
        splits[name] = _joined(old, old["splits"].get(name, _NO_SPLIT), split)
        splits[name] |= {"rejected": split["rejected"], "rejected_by_reason": split["rejected_by_reason"]}
    # The speakers of the old examples are unknown, so a leak may be out of sight now, and so may any warning's cause.
    kinds, (*earlier, last) = {**old["leaks"], **added["leaks"]}, added["appends"]
    return {
        "splits": splits,
        "leaks": {kind: max(old["leaks"].get(kind, 0), added["leaks"].get(kind, 0)) for kind in kinds},
        "appends": [*earlier, last | {"warnings_before": old["warnings"]}],
    }


def _joined(manifest: Manifest, first: Split, second: Split) -> Split:
    both = (first, second)
    joined: Split = {key: first[key] + second[key] for key in ("examples", "inputs", "shortened", "shards")}
    joined |= {"real_share": {}, "lengths": {}}
    for feature in {**first["lengths"], **second["lengths"]}:
        parts = [split for split in both if feature in split["lengths"]]
        rooms = [
            sum(shard["examples"] * stored_shapes(manifest, shard["bucket"])[feature][0] for shard in part["shards"])
            for part in parts
        ]
        joined["real_share"][feature] = round(_mean([part["real_share"][feature] for part in parts], rooms), 4)
        lengths = [part["lengths"][feature] for part in parts]
        joined["lengths"][feature] = lengths[0] | {
            "shortest": min(histogram["shortest"] for histogram in lengths),
            "longest": max(histogram["longest"] for histogram in lengths),
            "counts": [sum(bars) for bars in zip(*(histogram["counts"] for histogram in lengths), strict=True)],
        }
    joined |= _tokens(both) | _audio([split for split in both if split["examples"]])
    for name in sorted({*first.get("languages", ()), *second.get("languages", ())}):
        parts = [split["languages"][name] for split in both if name in split.get("languages", ())]
        sums = {key: sum(part[key] for part in parts) for key in ("examples", "inputs")}
        sums |= {"seconds": sum(part["seconds"] for part in parts)} if all("seconds" in part for part in parts) else {}
        joined.setdefault("languages", {})[name] = sums | _tokens(parts)
    if labels := collections.Counter[str](first.get("labels", {})) + collections.Counter(second.get("labels", {})):
        joined["labels"] = dict(sorted(labels.items()))
    return joined


def _audio(parts: Sequence[Split]) -> Split:
    """The joint `audio` and `speakers`. Not all speakers are named, so their count is the least that it can be."""
    joined: Split = {}
    if parts and all("audio" in part for part in parts):  # Before 0.3.0, a dataset had no such figures.
        for name in parts[0]["audio"]:
            each = [part["audio"][name] for part in parts]
            joined.setdefault("audio", {})[name] = {
                "seconds": round(sum(audio["seconds"] for audio in each), 3),
                "shortest": min(audio["shortest"] for audio in each),
                "longest": max(audio["longest"] for audio in each),
                "sources": dict(_added(audio["sources"] for audio in each)),
            }
    if each := [part["speakers"] for part in parts if "speakers" in part]:
        named = _added(speakers["commonest"] for speakers in each)
        count = max(len(named), *(speakers["count"] for speakers in each))
        joined["speakers"] = {"count": count, "commonest": dict(named.most_common(10))}
    return joined


def _added(counts: Iterable[Mapping[str, int]]) -> collections.Counter[str]:
    return sum(map(collections.Counter, counts), collections.Counter[str]())


def _tokens(figures: Sequence[Split]) -> Split:
    """The joint `tokens` and `unknown_rate`."""
    if not (parts := [part for part in figures if "unknown_rate" in part]):
        return {}
    sides, is_counted = parts[0]["unknown_rate"], all("tokens" in part for part in parts)
    # Before 0.3.0, a dataset did not count its tokens.
    weights = {side: [part["tokens"][side] if is_counted else part["inputs"] for part in parts] for side in sides}
    rates = {side: round(_mean([part["unknown_rate"][side] for part in parts], weights[side]), 6) for side in sides}
    return ({"tokens": {side: sum(weights[side]) for side in sides}} if is_counted else {}) | {"unknown_rate": rates}


def _mean(values: list[float], weights: list[int]) -> float:
    return sum(value * weight for value, weight in zip(values, weights, strict=True)) / sum(weights)
