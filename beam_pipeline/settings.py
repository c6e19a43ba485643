"""Every setting, declared once. Flags, YAML keys, checks and docs/options.md all follow from here."""

import codecs
import dataclasses
import re
from collections.abc import Sequence
from typing import Any, ClassVar

from beam_pipeline.options import Scope, convert, flag, option
from beam_pipeline.splits import check_split_name, parse_input
from tpuprep.errors import UsageError, suggest
from tpuprep.manifest import TRAIN
from transforms import frontends

RUN, DATA, READING, STORAGE, GRAPH = Scope
TOKENIZERS = ("word", "char", "sentencepiece", "wordpiece")
TABLES = ("table", "csv", "tsv", "jsonl", "parquet")  # One reader; the others say what kind of table.
_NORMALISATIONS = ("none", "utterance", "corpus")
_COLUMN = "a name, or a number from 1"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """What all jobs share. A value may be given in its type, or as the text that its flag takes."""

    job: ClassVar[str]
    formats: ClassVar[tuple[str, ...]]

    input: Sequence[str] = option(
        (),
        DATA,
        "A corpus, local or on gs://; repeatable. The split is train unless named",
        metavar="[SPLIT=]PATH",
        repeated=True,
    )
    output: str = option("", RUN, "The dataset's folder, local or on gs://", metavar="DIR")
    format: str | None = option(None, DATA, "The corpus layout, where it is not detected", metavar="NAME")
    splits: Sequence[str] = option((), DATA, "Take only these of the corpus's own splits", metavar="A,B")
    holdout: dict[str, float] = option(
        {},
        DATA,
        "Carve splits out of train, by speaker or source sentence",
        metavar="NAME=SHARE,...",
        least=1e-9,
        most=1,
    )
    seed: int = option(0, DATA, "Fixes the order, the holdout and any sampling", least=0, most=2**32 - 1)
    num_shards: int | None = option(None, DATA, "Files for each split; by default from its size", least=1, most=99_999)
    compression: str = option("none", STORAGE, "Compression of the shards", choices=("none", "gzip"))
    max_reject_rate: float = option(
        0.05, RUN, "Fail when a split loses more than this share; filters that you set do not count", least=0, most=1
    )
    filter_eval: bool = option(False, DATA, "Apply length and quality filters to evaluation splits too")
    reuse_transform: str | None = option(None, DATA, "Apply this earlier dataset's graph and settings", metavar="DIR")
    local_workers: int | None = option(None, RUN, "Workers of a local run; by default one for each core", least=1)
    overwrite: bool = option(False, RUN, "Replace the dataset in --output once the new one is ready")
    wait: bool = option(True, RUN, "Follow the last Dataflow job to its end")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if (value := getattr(self, field.name)) is not field.default:
                object.__setattr__(self, field.name, convert(field, value))
        self.check()

    def check(self) -> None:
        """Refuses values that do not go together."""
        if self.format and self.format not in self.formats:
            hint = f"{suggest(self.format, self.formats)} Give one of: {', '.join(self.formats)}."
            raise UsageError(f"{self.job} has no --format {self.format!r}.{hint}")
        for text in self.input:
            parse_input(text)
        for name in self.holdout:
            check_split_name(name, "--holdout")
        if TRAIN in self.holdout or sum(self.holdout.values()) >= 1:
            raise UsageError("--holdout carves other splits out of train, so its shares must add up to less than 1.")

    def to_dict(self) -> dict[str, Any]:
        """What `dataset.json` records, and `--config` takes back: all that the dataset depends on."""
        fields = [field for field in dataclasses.fields(self) if field.metadata["option"].scope != RUN]
        values = {field.name: getattr(self, field.name) for field in fields}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    def _refuse_together(self, first: str, second: str, why: str) -> None:
        if getattr(self, first) and getattr(self, second):
            raise UsageError(f"{flag(first)} and {flag(second)} do not go together: {why}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableSettings(Settings):
    encoding: str | None = option(None, DATA, "The encoding of text that is not UTF-8 or UTF-16", metavar="NAME")
    separator: str = option(
        "auto", DATA, "What separates a table's fields", choices=("auto", "tab", "comma", "semicolon", "pipe")
    )
    quotes: str = option("auto", DATA, "Whether quotes enclose fields or are text", choices=("auto", "csv", "text"))
    header: str = option("auto", DATA, "Whether a table's first row names its columns", choices=("auto", "yes", "no"))

    def check(self) -> None:
        super().check()
        try:
            codecs.getincrementaldecoder(self.encoding or "utf-8")
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise UsageError(f"--encoding {self.encoding} is unknown. Give a name such as cp1252 or gb18030.") from None


@dataclasses.dataclass(frozen=True, kw_only=True)
class AudioSettings(TableSettings):
    features: str | None = option(None, GRAPH, "The front end; stft for keywords, else logmel", choices=frontends.NAMES)
    sample_rate: int = option(16_000, GRAPH, "Audio is resampled to this", least=1000, most=192_000)
    max_seconds: float | None = option(
        None,
        GRAPH,
        "The padded length: 1 for keywords, 30 for whisper, else the longest clip up to 35",
        least=0.001,
        most=3600,
    )
    normalize: str = option("none", GRAPH, "Give each bin mean 0 and variance 1", choices=_NORMALISATIONS)
    frame_length: int | None = option(None, GRAPH, "Samples in a frame", least=2, most=65_536)
    frame_step: int | None = option(None, GRAPH, "Samples from one frame to the next", least=1)
    fft_length: int | None = option(None, GRAPH, "Points in the FFT", least=2, most=65_536)
    mel_bands: int | None = option(None, GRAPH, "Mel filters", least=1, most=1024)
    mfcc_count: int | None = option(None, GRAPH, "Cepstral coefficients", least=1)
    min_hz: float | None = option(None, GRAPH, "The lower edge of the mel filters", least=0)
    max_hz: float | None = option(None, GRAPH, "The upper edge of the mel filters", least=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClipSettings(AudioSettings):
    audio_column: str | None = option(None, READING, f"A table's audio paths: {_COLUMN}", metavar="COLUMN")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PairSettings(TableSettings):
    target: Sequence[str] = option(
        (), DATA, "The other side of each --input, where it is separate", metavar="[SPLIT=]PATH", repeated=True
    )
    source_column: str | None = option(None, READING, f"A table's source: a language, {_COLUMN}", metavar="COLUMN")
    target_column: str | None = option(None, READING, f"A table's target: a language, {_COLUMN}", metavar="COLUMN")

    def check(self) -> None:
        super().check()
        sources, targets = ([parse_input(text)[0] or TRAIN for text in side] for side in (self.input, self.target))
        for split in dict.fromkeys(targets):
            if sources.count(split) != targets.count(split):
                raise UsageError(
                    f"The {split} split has {sources.count(split)} --input and {targets.count(split)} --target. "
                    "Give one --target for each, in the same order and with the same SPLIT=."
                )


@dataclasses.dataclass(frozen=True, kw_only=True)
class OneHotSettings(Settings):
    one_hot: str | None = option(
        None,
        GRAPH,
        "Where one-hot targets are made; labels are stored, sequences are not",
        choices=("stored", "on-load"),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextSettings(OneHotSettings):
    tokenizer: str | None = option(None, GRAPH, "word for translation, char for asr", choices=TOKENIZERS)
    target_tokenizer: str | None = option(None, GRAPH, "The tokeniser of the target alone", choices=TOKENIZERS)
    target_vocab: str | None = option(
        None, GRAPH, "Import a BERT vocab.txt, a SentencePiece model or a word list", metavar="FILE"
    )
    sentencepiece_type: str = option("unigram", GRAPH, "The kind of model to train", choices=("unigram", "bpe"))
    vocab_size: int = option(32_000, GRAPH, "An upper bound, special tokens included", least=5)
    min_count: int = option(1, GRAPH, "Leave rarer words or characters out of the vocabulary", least=1)
    lowercase: bool = option(False, GRAPH, "Lower-case the text")
    split_punctuation: bool = option(False, GRAPH, "Put spaces around punctuation")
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
        self._refuse_together("buckets", "bucket_boundaries", "the first asks for the second to be chosen")
        if list(self.bucket_boundaries) != sorted(set(self.bucket_boundaries)):
            raise UsageError("--bucket-boundaries must rise, as in 32,64,128.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class KeywordsSettings(OneHotSettings, ClipSettings):
    """Labelled clips to a spectrogram, a label and its one-hot form."""

    job = "keywords"
    formats = ("speech-commands", "huggingface", "folders", *TABLES)

    label_column: str | None = option(None, READING, f"A table's labels: {_COLUMN}", metavar="COLUMN")
    label_pattern: str | None = option(
        None,
        READING,
        "Finds the label in a file's name (in its path, if the pattern has a /): the group named label, "
        "else the first. A group named speaker keeps speakers apart in --holdout",
        metavar="REGEX",
    )
    long_clips: str = option("trim", STORAGE, "What to do with a longer clip", choices=("trim", "window", "reject"))
    classes: Sequence[str] = option((), GRAPH, "Keep these labels, in this order", metavar="A,B")
    unknown: bool = option(False, GRAPH, "Put all other labels into the class _unknown_")
    silence: bool = option(False, GRAPH, "Add the class _silence_, from windows of _background_noise_")

    def check(self) -> None:
        super().check()
        if self.unknown and not (self.classes or self.reuse_transform):
            raise UsageError("--unknown is for the labels that --classes leaves out. Give --classes too.")
        if len(set(self.classes)) < len(self.classes):
            raise UsageError("--classes names a label twice. Give each once.")
        try:
            re.compile(self.label_pattern or "")
        except re.error as error:
            raise UsageError(f"--label-pattern is no regular expression: {error}. Try '^([^_]+)_'.") from None


@dataclasses.dataclass(frozen=True, kw_only=True)
class TranslationSettings(TextSettings, PairSettings):
    """Parallel text to ids, masks, decoder inputs and one-hot targets."""

    job = "translation"
    formats = ("lines", *TABLES, "tmx")

    source_tokenizer: str | None = option(None, GRAPH, "The tokeniser of the source alone", choices=TOKENIZERS)
    source_vocab: str | None = option(None, GRAPH, "As --target-vocab, for the source", metavar="FILE")
    shared_vocab: bool = option(False, GRAPH, "Build one vocabulary for both sides")
    truncate: bool = option(False, STORAGE, "Cut over-long training pairs instead of rejecting them")
    dedupe: bool = option(False, DATA, "Reject a training pair that repeats an earlier one")
    drop_leaks: bool = option(False, DATA, "Reject a training pair whose source is in another split")
    max_length_ratio: float | None = option(
        None, DATA, "Reject a training pair with one side this many times the other, in characters", least=1
    )
    pack: bool = option(False, STORAGE, "Write several training pairs to a row")

    def check(self) -> None:
        super().check()
        for name in ("buckets", "bucket_boundaries"):
            self._refuse_together("pack", name, "packed rows are all full length")
        for name in ("source_vocab", "target_vocab"):
            self._refuse_together("shared_vocab", name, "to share an imported vocabulary, give it for both sides")
        sides = {side or self.tokenizer or "word" for side in (self.source_tokenizer, self.target_tokenizer)}
        if self.shared_vocab and len(sides) > 1:
            raise UsageError("--shared-vocab needs the same tokeniser on both sides. Set it with --tokenizer.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AsrSettings(TextSettings, ClipSettings):
    """Audio with transcripts to a spectrogram and target ids."""

    job = "asr"
    formats = ("common-voice", "ljspeech", "huggingface", "librispeech", "kaldi", "nemo", "deepspeech", *TABLES)

    text_column: str | None = option(None, READING, f"A table's transcripts: {_COLUMN}", metavar="COLUMN")
    ctc: bool = option(True, GRAPH, "Reject what CTC cannot align; --no-ctc adds start and end tokens instead")
    subsampling: int = option(1, STORAGE, "The factor by which your model shortens time, for that check", least=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SpeechPairsSettings(PairSettings, AudioSettings):
    """Source and target audio to two spectrograms and the decoder input."""

    job = "speech-pairs"
    formats = ("folders", *TABLES)

    target_features: str | None = option(None, GRAPH, "The target's; by default the source's", choices=frontends.NAMES)
    target_sample_rate: int | None = option(None, GRAPH, "The target's", least=1000, most=192_000)
    target_max_seconds: float | None = option(None, GRAPH, "The target's", least=0.001, most=3600)
    target_normalize: str | None = option(None, GRAPH, "The target's", choices=_NORMALISATIONS)
    target_frame_length: int | None = option(None, GRAPH, "The target's", least=2, most=65_536)
    target_frame_step: int | None = option(None, GRAPH, "The target's", least=1)
    target_fft_length: int | None = option(None, GRAPH, "The target's", least=2, most=65_536)
    target_mel_bands: int | None = option(None, GRAPH, "The target's", least=1, most=1024)
    target_mfcc_count: int | None = option(None, GRAPH, "The target's", least=1)
    target_min_hz: float | None = option(None, GRAPH, "The target's", least=0)
    target_max_hz: float | None = option(None, GRAPH, "The target's", least=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ArraysSettings(OneHotSettings):
    """Aligned .npy or .npz arrays to one record a row."""

    job = "arrays"
    formats = ("npz", "npy")

    one_hot_of: dict[str, int] = option(
        {}, GRAPH, "Add NAME_one_hot for an array of integers; repeatable", metavar="NAME=DEPTH", least=1
    )


JOBS: dict[str, type[Settings]] = {
    kind.job: kind for kind in (KeywordsSettings, TranslationSettings, AsrSettings, SpeechPairsSettings, ArraysSettings)
}
