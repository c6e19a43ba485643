"""The report's tables of figures."""

from collections.abc import Mapping
from typing import NamedTuple

from beam_pipeline.dataset.report import words
from tpuprep.errors import size_text
from tpuprep.manifest import Manifest, has_catalog
from tpuprep.manifest_types import Split

Splits = Mapping[str, Split]
_MOST_LANGUAGES, _MOST_SOURCES, _MOST_REASONS = 1500, 12, 40


class Table(NamedTuple):
    """Each row has its cells by their headings. The first `names` of those are text, and the others figures."""

    rows: list[dict[str, str]]
    names: int = 1


def of_splits(splits: Splits, manifest: Manifest) -> Table:
    has_audio, has_speakers = (any(key in split for split in splits.values()) for key in ("audio", "speakers"))
    at_least, rows = "at least " * (not has_catalog(manifest)), []
    for name, split in splits.items():
        row = {"Split": name}
        if has_audio:
            row["Audio"] = " + ".join(words.duration(audio["seconds"]) for audio in split.get("audio", {}).values())
        if has_speakers:
            row["Speakers"] = f"{at_least}{split['speakers']['count']:,}" if "speakers" in split else ""
        counts = {"Inputs": split["inputs"] + split["rejected"], "Rejected": split["rejected"]}
        counts |= {"Shortened": split["shortened"], "Records": split["examples"], "Shards": len(split["shards"])}
        row |= {heading: f"{count:,}" for heading, count in counts.items()}
        rows.append(row | {"Size": size_text(sum(shard["bytes"] for shard in split["shards"]))})
    return Table(rows)


def of_sources(splits: Splits, manifest: Manifest) -> Table:
    rows = []
    for name, split in splits.items():
        for waveform, audio in split.get("audio", {}).items():
            side = f"{words.subject(waveform, manifest)}: " * ("_" in waveform)
            commonest = sorted(audio["sources"].items(), key=lambda item: -item[1])[:_MOST_SOURCES]
            rows += [{"Split": name, "Files": side + source, "Clips": f"{count:,}"} for source, count in commonest]
    return Table(rows, 2)


def of_languages(splits: Splits, manifest: Manifest) -> Table:
    rows = []
    for name, split in splits.items():
        for code, figures in list(split.get("languages", {}).items())[: _MOST_LANGUAGES // len(splits)]:
            row = {
                "Split": name,
                "Language": words.language(words.short(code, 30), manifest),
                "Inputs": f"{figures['inputs']:,}",
            }
            row |= {"Audio": words.duration(figures["seconds"])} if "seconds" in figures else {}
            for side, tokens in figures.get("tokens", {}).items():
                of_side = words.subject(side, manifest)
                row |= {
                    f"Tokens of {of_side}": f"{tokens:,}",
                    f"Unknown in {of_side}": f"{figures['unknown_rate'][side]:.1%}",
                }
            rows.append(row)
    return Table(rows, 2)


def of_vocabularies(splits: Splits, manifest: Manifest) -> Table:
    rows = []
    for side, vocabulary in manifest["vocabularies"].items():
        if vocabulary["tokenizer"] != "label":
            row = {
                "Text": words.subject(side, manifest),
                "Tokeniser": vocabulary["tokenizer"],
                "Size": f"{vocabulary['size']:,}",
            }
            rates = {
                name: split["unknown_rate"][side]
                for name, split in splits.items()
                if side in split.get("unknown_rate", ())
            }
            rows.append(row | {f"Known in {name}": f"{1 - rate:.1%}" for name, rate in rates.items()})
    return Table(rows, 2)


def of_leaks(splits: Splits, manifest: Manifest) -> Table:
    titles = {kind: f"{kind.capitalize()} in more than one split" for kind in manifest["leaks"]}
    titles["pairs"] = "Training pairs whose source is in another split"
    leaks = manifest["leaks"] if len(splits) > 1 else {}
    return Table([{"Kind": titles[kind], "Count": f"{count:,}"} for kind, count in leaks.items()])


def of_rejects(splits: Splits, manifest: Manifest) -> Table:
    rows = [
        {"Split": name, "Reason": reason.replace("_", " "), "Inputs": f"{count:,}"}
        for name, split in splits.items()
        for reason, count in list(split["rejected_by_reason"].items())[:_MOST_REASONS]
    ]
    return Table(rows, 2)
