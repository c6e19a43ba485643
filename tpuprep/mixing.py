"""`tpuprep.mix`: several datasets as one."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tpuprep.data import Path, PreparedData, load
from tpuprep.errors import UsageError
from tpuprep.manifest import GRAPH, TRAIN, Manifest
from tpuprep.reading.weights import Weights

# With another value of one of these, a feature of the same shape would mean something else.
_FRONTEND = ("features", "sample_rate", "normalize", "frame_length", "frame_step", "fft_length", "mel_bands")
_MEANING = (*_FRONTEND, "mfcc_count", "min_hz", "max_hz")
_CLEANING = ("unicode_form", "replace", "remove_tags", "remove_punctuation")
_OF_TARGETS = ("ctc", "subsampling", "timestamps", "one_hot_of")
_SETTINGS = (*_MEANING, *(f"target_{name}" for name in _MEANING), *_CLEANING, *_OF_TARGETS)
_OF_A_VOCABULARY = (
    "tokenizer",
    "pad_id",
    "unk_id",
    "start_id",
    "end_id",
    "lowercase",
    "uppercase",
    "split_punctuation",
    "leading_space",
)
# These may differ in training, but then no one graph stands for all the datasets.
_PROMPTS = ("source_prefix", "source_language", "target_language", "language", "task", "languages")
_REMEDY = "Prepare the others with --reuse-transform and the first one's folder, or all in one run."


def mix(
    datasets: Sequence[PreparedData | Path],
    *,
    weights: Sequence[float] | None = None,
    temperature: float | None = None,
) -> PreparedData:
    """Datasets, or their folders, as one with all the methods of a dataset.

    `train` draws from each by its weight, or in proportion to its records ** (1 / temperature). With neither, an
    epoch has each record once, and so has every single pass. `directory` and `manifest` are the first dataset's.
    """
    if isinstance(datasets, str) or not isinstance(datasets, Sequence) or not datasets:
        raise UsageError(f"mix takes a list of datasets or of their folders, and not {datasets!r}.")
    opened = [dataset if isinstance(dataset, PreparedData) else load(dataset) for dataset in datasets]
    if any(isinstance(dataset, _Mix) for dataset in opened):
        raise UsageError("A mix cannot be mixed again. Give all its datasets to one call.")
    for other in opened[1:]:
        for difference in _differences(opened[0], other):
            raise UsageError(f"{opened[0].directory} and {other.directory} cannot be mixed: {difference}. {_REMEDY}")
    if weights is None and temperature is None:
        return _Mix(opened, None)
    if weights is not None and (isinstance(weights, Mapping) or len(weights) != len(opened)):
        raise UsageError(f"weights is {weights!r}. Give a list with one for each of the {len(opened)} datasets.")
    given = None if weights is None else dict(enumerate(weights))
    for number, weight in (given or {}).items():
        if weight and not opened[number].splits.get(TRAIN):
            raise UsageError(f"{opened[number].directory} has no train split to draw from. Give it a weight of 0.")
    return _Mix(opened, Weights(operator.attrgetter("origin"), given, temperature))


class _Mix(PreparedData):
    def __init__(self, datasets: Sequence[PreparedData], weights: Weights | None) -> None:
        super().__init__(datasets[0].directory, datasets[0].manifest)
        self._origins, self._mixing = [dataset._origins[0] for dataset in datasets], weights

    def _served_graph(self) -> Any:
        for directory, manifest in self._origins:
            if _checksums(manifest) != _checksums(self.manifest):
                for name in _PROMPTS:
                    if manifest["settings"].get(name) != self.manifest["settings"].get(name):
                        raise UsageError(
                            f"{self.directory} and {directory} differ in {name}, so no one graph serves this mix. "
                            "Call this on the dataset that you mean."
                        )
        return self._graph


def _differences(first: PreparedData, other: PreparedData) -> Iterator[str]:
    ours, theirs = first.manifest, other.manifest
    if ours["job"] != theirs["job"]:
        yield f"one is for {ours['job']}, and the other for {theirs['job']}"
    for name in sorted(ours["vocabularies"].keys() & theirs["vocabularies"].keys()):
        our_tokens, its = first.vocabulary(name), other.vocabulary(name)
        for number, tokens in enumerate(zip(our_tokens, its, strict=False)):
            if tokens[0] != tokens[1]:
                yield f"id {number} of the {name} vocabulary is {tokens[0]!r} in one, and {tokens[1]!r} in the other"
        if len(our_tokens) != len(its):
            yield f"the {name} vocabulary has {len(our_tokens):,} tokens in one, and {len(its):,} in the other"
    our_facts, its_facts = _facts(ours), _facts(theirs)
    for name in our_facts | its_facts:
        if our_facts.get(name) != its_facts.get(name):
            yield f"{name} is {our_facts.get(name)} in one, and {its_facts.get(name)} in the other"
    if _checksums(ours) != _checksums(theirs):
        if "corpus" in (ours["settings"].get("normalize"), ours["settings"].get("target_normalize")):
            yield "each is normalised by its own corpus"
        if "user" in ours["graph"] or "user" in theirs["graph"]:
            yield "their graphs differ, and hold functions of your own"


def _facts(manifest: Manifest) -> dict[str, Any]:
    """What must be the same in all the datasets of a mix, by the words for it."""
    facts = {"the list of buckets": manifest["buckets"], "the model": manifest.get("model", {}).get("type")}
    facts |= {f"--{name.replace('_', '-')}": manifest["settings"].get(name) or None for name in _SETTINGS}
    facts |= {"--store": manifest["settings"].get("store", "features")}
    facts |= {
        f"the feature {name}": f"{feature['dtype']} {feature['shape']}"
        for name, feature in manifest["features"].items()
    }
    for name, info in manifest["vocabularies"].items():
        # mBART starts each target with its language, which is in the stored decoder inputs.
        keys = [key for key in _OF_A_VOCABULARY if key != "start_id" or "model" not in manifest]
        facts |= {f"the {name} vocabulary's {key}": info.get(key, False) for key in keys}
    return facts


def _checksums(manifest: Manifest) -> list[str]:
    """Of the graph's files. `--reuse-transform` copies them as they are."""
    return [file["crc32c"] for file in manifest["files"] if file["path"].startswith(f"{GRAPH}/")]
