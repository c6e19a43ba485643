"""The settings of `tpuprep translation`."""

import dataclasses
import re

from beam_pipeline.settings.options import DATA, GRAPH, STORAGE, option
from beam_pipeline.settings.tables import TABLES, PairSettings
from beam_pipeline.settings.text import TOKENIZERS, TextSettings
from tpuprep.errors import UsageError


@dataclasses.dataclass(frozen=True, kw_only=True)
class TranslationSettings(TextSettings, PairSettings):
    """Parallel text to ids, masks, decoder inputs and one-hot targets."""

    job = "translation"
    formats = ("sgm", "lines", "wmt-xml", "wmt-sgm", "iwslt", "flores", "moses", *TABLES, "tmx")
    sides = ("source", "target")

    source_tokenizer: str | None = option(None, GRAPH, "The tokeniser of the source alone", choices=TOKENIZERS)
    source_vocab: str | None = option(None, GRAPH, "As --target-vocab, for the source", metavar="FILE", path=True)
    source_prefix: str | None = option(None, GRAPH, "Put this before each source, as T5 wants", metavar="TEXT")
    prompt: str | None = option(
        None,
        GRAPH,
        "For a decoder-only --model: the user's turn, with {source}, {source_language} and {target_language}",
        metavar="TEXT",
    )
    source_language: str | None = option(
        None, GRAPH, "For a model with tokens for languages, for --prompt, or for the rules of case", metavar="CODE"
    )
    target_language: str | None = option(None, GRAPH, "The same for the target", metavar="CODE")
    source_alphabet: str | None = option(None, DATA, "As --alphabet, for the source", metavar="LETTERS", filters=True)
    both_directions: bool = option(
        False, STORAGE, "With --languages, also write each pair the other way round", fixed=True
    )
    shared_vocab: bool = option(False, GRAPH, "Build one vocabulary for both sides; on with --languages")
    truncate: bool = option(False, STORAGE, "Cut over-long training pairs instead of rejecting them")
    dedupe: bool = option(False, DATA, "Reject a training pair that repeats an earlier one", filters=True)
    drop_leaks: bool = option(False, DATA, "Reject a training pair whose source is in another split", filters=True)
    max_length_ratio: float | None = option(
        None,
        DATA,
        "Reject a training pair with one side this many times the other, in characters",
        least=1,
        filters=True,
    )
    pack: bool = option(False, STORAGE, "Write several training pairs to a row", fixed=True)

    def check(self) -> None:
        super().check()
        self._need_model("prompt")
        self._need_model_or_case("source_language", "target_language")
        for name in ("buckets", "bucket_boundaries"):
            self._refuse_together("pack", name, "packed rows are all full length")
        if self.pack and set(self.kept_columns().values()) - {"text"}:
            raise UsageError("A packed row holds several pairs, so --keep can store only text. Leave out --pack.")
        self._check_sharing("source", "sentencepiece" if self.languages else "word")
        for name in ("source_language", "target_language"):
            self._refuse_together("languages", name, "the first gives the languages of both sides")
        for pair in self.languages:
            if not re.fullmatch(r"\w+-\w+", pair):
                raise UsageError(
                    f"--languages has {pair!r}. Give the source's and the target's with one hyphen between them, "
                    "as in en-fr or en-pt_BR."
                )
        if self.both_directions and not (self.languages or self.may_inherit()):
            raise UsageError("--both-directions needs to know the languages. Give them, as in --languages en-fr.")

    def directions(self) -> list[tuple[str, str]]:
        """The source's and the target's language, for each direction that is written."""
        pairs = [(source, target) for source, _, target in (pair.partition("-") for pair in self.languages)]
        return list(dict.fromkeys(pairs + [(target, source) for source, target in pairs] * self.both_directions))
