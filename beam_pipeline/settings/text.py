"""The settings of jobs that tokenise text."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from typing import ClassVar

from beam_pipeline.settings.base import OneHotSettings
from beam_pipeline.settings.findings import FindingSettings
from beam_pipeline.settings.options import DATA, GRAPH, RUN, STORAGE, default_of, flag, option
from tpuprep.errors import UsageError

TOKENIZERS = ("word", "char", "sentencepiece", "wordpiece")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextSettings(OneHotSettings, FindingSettings):
    sides: ClassVar[tuple[str, ...]] = ("target",)

    model: str | None = option(
        None, GRAPH, "Prepare for this pretrained model: a name on the hub, or a folder", metavar="NAME_OR_DIR"
    )
    model_revision: str | None = option(None, GRAPH, "Its branch, tag or commit on the hub", metavar="REVISION")
    tokenizer: str | None = option(
        None, GRAPH, "word for translation, or with --languages sentencepiece; char for asr", choices=TOKENIZERS
    )
    target_tokenizer: str | None = option(None, GRAPH, "The tokeniser of the target alone", choices=TOKENIZERS)
    target_vocab: str | None = option(
        None,
        GRAPH,
        "Import a tokenizer.json, vocab.json, vocab.txt, SentencePiece model or word list",
        metavar="FILE",
        path=True,
    )
    sentencepiece_type: str = option("unigram", GRAPH, "The kind of model to train", choices=("unigram", "bpe"))
    vocab_size: int = option(32_000, GRAPH, "An upper bound, special tokens included", least=5)
    reserved_tokens: Sequence[str] = option(
        (), GRAPH, "Give each of these one id, and keep it whole wherever a text has it", metavar="A,B"
    )
    languages: Sequence[str] = option(
        (),
        DATA,
        "The language of each --input, in order; for translation a pair, such as en-fr",
        metavar="A,B",
        of_one_run=True,
    )
    vocab_temperature: float = option(
        5.0, GRAPH, "Train a tokeniser on languages in proportion to sentences ** (1 / this)", least=0.01
    )
    min_count: int = option(1, GRAPH, "Leave rarer words or characters out of the vocabulary", least=1)
    unicode_form: str | None = option(
        None, GRAPH, "Clean the text: put it into this form first", choices=("nfc", "nfkc", "nfd", "nfkd")
    )
    replace: Sequence[str] = option(
        (), GRAPH, "Replace each match of an RE2 pattern; repeatable, in order", metavar="PATTERN=>TEXT", repeated=True
    )
    remove_tags: bool = option(False, GRAPH, "Remove [noise], <unk>, {breath}, and one word in parentheses")
    remove_punctuation: bool = option(False, GRAPH, "Remove punctuation, but not inside words and numbers")
    lowercase: bool = option(False, GRAPH, "Lower-case the text, by Turkish rules if that is its language")
    uppercase: bool = option(False, GRAPH, "Upper-case the text, likewise")
    split_punctuation: bool = option(False, GRAPH, "Put spaces around punctuation")
    alphabet: str | None = option(
        None,
        DATA,
        "Reject a training example whose cleaned target has other characters, as in a-zäöü",
        metavar="LETTERS",
        filters=True,
    )
    max_unknown_rate: float = option(
        0.5, RUN, "Fail when an imported or reused vocabulary lacks more than this share of the tokens", least=0, most=1
    )
    max_length: int | None = option(
        None,
        GRAPH,
        "Tokens, with start or end: 128 for translation, 512 with a prompt, the longest transcript for asr",
        least=1,
        most=1 << 20,
    )
    buckets: int | None = option(None, STORAGE, "Store records at up to this many lengths", least=1, most=256)
    bucket_boundaries: Sequence[int] = option(
        (), STORAGE, "Those lengths, chosen by you: tokens, or frames for asr", metavar="A,B", least=1
    )

    def check(self) -> None:
        super().check()
        self._need_model("model_revision")
        self._refuse_together("lowercase", "uppercase", "text has one case or the other")
        self._check_buckets()
        if self.input and len(self.languages) not in (0, 1, len(self.input)):
            raise UsageError(
                f"--languages names {len(self.languages)}, and there are {len(self.input)} inputs. "
                "Give one for each --input, in the same order."
            )
        for number, token in enumerate(self.reserved_tokens):
            is_taken = token in ("<pad>", "<unk>", "<s>", "</s>", *self.reserved_tokens[:number])
            if (
                is_taken
                or not re.fullmatch(r"(?!##)[^\s\u2581]+", token)
                or not unicodedata.is_normalized("NFC", token)
            ):
                raise UsageError(
                    f"--reserved-tokens cannot have {token!r}. Give each once, in composed form (NFC) and without "
                    "spaces, and leave out <pad>, <unk>, <s> and </s>, which every vocabulary has."
                )

    def has_languages(self) -> bool:
        """Whether each example has a language of its own."""
        return bool(self.languages)

    def _check_sharing(self, other_side: str, default: str) -> None:
        """For a job that has `shared_vocab`."""
        values, sides = vars(self), (other_side, "target")
        for side in sides:
            self._refuse_together(
                "shared_vocab", f"{side}_vocab", "to share an imported vocabulary, give it for both sides"
            )
        if (
            values["shared_vocab"]
            and len({values[f"{side}_tokenizer"] or self.tokenizer or default for side in sides}) > 1
        ):
            raise UsageError("--shared-vocab needs the same tokeniser on both sides. Set it with --tokenizer.")

    def _need_model_or_case(self, *names: str) -> None:
        """For the settings that name a language."""
        if not (self.lowercase or self.uppercase):
            self._need_model(*names)

    def _need_model(self, *names: str) -> None:
        if not (self.model or self.may_inherit()):
            for name in names:
                if (value := getattr(self, name)) != default_of(self.__dataclass_fields__[name]):
                    typed = flag(f"no_{name}" if value is False else name)
                    raise UsageError(f"{typed} is for a pretrained model. Name one with --model, or leave it out.")
