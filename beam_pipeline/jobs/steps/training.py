"""Training the tokenisers that learn pieces, which has to come before any text can be measured."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from beam_pipeline.jobs.fields.texts import Texts, Trained
from beam_pipeline.jobs.steps.base import Corpus, TallyingStep
from beam_pipeline.jobs.vocabularies import trained
from beam_pipeline.rows.hashing import hashes, shares
from beam_pipeline.rows.table import Rows, alive, equal
from beam_pipeline.settings.text import TextSettings
from tpuprep.manifest import TRAIN
from tpuprep.reading.weights import tempered

_TOKENIZER_OF = "tokeniser of "  # The names of the sides that share it follow, with commas between them.


def trained_in(corpus: Corpus) -> Trained:
    """The tokenisers that have been trained so far."""
    tokenizers = {name: files for name, files in corpus.tallies.items() if name.startswith(_TOKENIZER_OF)}
    return {side: files for name, files in tokenizers.items() for side in _sides_in(name)}


class TrainTokenizers(TallyingStep):
    """Its tally is a seeded sample of sentences, and its conclusion a tokeniser. It changes no row."""

    def __init__(self, texts: Texts, settings: TextSettings) -> None:
        self._texts, self._seed, self._temperature = texts, settings.seed, settings.vocab_temperature
        self.reads = [*texts.made_from, *["language"] * texts.options.has_languages]

    def tally(self, rows: Rows, corpus: Corpus) -> Mapping[str, Any]:
        rows = rows.filter(alive(rows) & equal(rows, "split", TRAIN))
        draws = shares(hashes(rows["id"], f"sample {self._seed}"))
        samples = collections.defaultdict[str, list[str]](list)
        for sharers in self._texts.untrained():
            for side in map(self._texts.side, sharers):
                copies = np.ceil(self._copies(rows, side.name, sharers, corpus) - draws).astype(int)
                texts = self._texts.texts(rows.take(np.repeat(np.arange(len(rows)), copies)), side)
                sentences = [text.decode() for text in side.tokenizer.normalised(texts).numpy()]
                samples[_TOKENIZER_OF + ",".join(sharers)] += sentences
        return samples

    def conclude(self, name: str, total: list[str], is_sample: bool) -> tuple[bytes | None, bytes | None]:
        """For a dry run, BPE gives about as many tokens, and is far quicker."""
        options, untrained = self._texts.options, self._texts.side(_sides_in(name)[0]).tokenizer
        kind = "bpe" if is_sample else options.sentencepiece_type
        tokenizer = trained.train(untrained, total, options.vocab_size, kind, options.has_languages)
        return tokenizer.vocabulary, tokenizer.model

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        return rows

    def _copies(self, rows: Rows, side: str, sharers: Sequence[str], corpus: Corpus) -> np.ndarray | float:
        """How often each row's text is to be in the sample, on average, for a tokeniser that these sides share.

        The largest language gives each sentence once, or less if the sample is full, and the others fill their shares.
        """
        if not self._texts.options.has_languages:
            return 1 if corpus.is_sample else min(trained.SAMPLE_SENTENCES / max(corpus.census.rows[TRAIN], 1), 1)
        sizes = collections.Counter[str]()
        for language, count in corpus.census.languages.items():
            for sharer in sharers:
                sizes[self._texts.written_in(language, sharer)] += count
        wanted: Mapping[str, float] = tempered(sizes, self._temperature)
        unthinned = max((sizes[language] / share for language, share in wanted.items() if share), default=0)
        total = min(trained.SAMPLE_SENTENCES * len(sharers), unthinned)
        coded = rows["language"].combine_chunks().dictionary_encode()
        names = [self._texts.written_in(language, side) for language in coded.dictionary.to_pylist()]
        return np.array([total * wanted[name] / sizes[name] for name in names])[coded.indices.to_numpy()]


def _sides_in(name: str) -> list[str]:
    return name.removeprefix(_TOKENIZER_OF).split(",")
