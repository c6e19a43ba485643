"""The settings of jobs that tokenise text."""

import dataclasses
from collections.abc import Sequence

from beam_pipeline.settings.base import OneHotSettings
from beam_pipeline.settings.options import GRAPH, RUN, STORAGE, option
from tpuprep.errors import UsageError

TOKENIZERS = ("word", "char", "sentencepiece", "wordpiece")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextSettings(OneHotSettings):
    tokenizer: str | None = option(None, GRAPH, "word for translation, char for asr", choices=TOKENIZERS)
    target_tokenizer: str | None = option(None, GRAPH, "The tokeniser of the target alone", choices=TOKENIZERS)
    target_vocab: str | None = option(
        None, GRAPH, "Import a BERT vocab.txt, a SentencePiece model or a word list", metavar="FILE", path=True
    )
    sentencepiece_type: str = option("unigram", GRAPH, "The kind of model to train", choices=("unigram", "bpe"))
    vocab_size: int = option(32_000, GRAPH, "An upper bound, special tokens included", least=5)
    min_count: int = option(1, GRAPH, "Leave rarer words or characters out of the vocabulary", least=1)
    lowercase: bool = option(False, GRAPH, "Lower-case the text")
    uppercase: bool = option(False, GRAPH, "Upper-case the text")
    split_punctuation: bool = option(False, GRAPH, "Put spaces around punctuation")
    max_unknown_rate: float = option(
        0.5, RUN, "Fail when an imported or reused vocabulary lacks more than this share of the tokens", least=0, most=1
    )
    max_length: int | None = option(
        None,
        GRAPH,
        "Tokens, with start or end: 128 for translation, the longest transcript for asr",
        least=1,
        most=1 << 20,
    )
    buckets: int | None = option(None, STORAGE, "Store records at up to this many lengths", least=1, most=256)
    bucket_boundaries: Sequence[int] = option(
        (), STORAGE, "Those lengths, chosen by you: tokens, or frames for asr", metavar="A,B", least=1
    )

    def check(self) -> None:
        super().check()
        self._refuse_together("lowercase", "uppercase", "text has one case or the other")
        self._refuse_together("buckets", "bucket_boundaries", "the first asks for the second to be chosen")
        if list(self.bucket_boundaries) != sorted(set(self.bucket_boundaries)):
            raise UsageError("--bucket-boundaries must rise, as in 32,64,128.")
