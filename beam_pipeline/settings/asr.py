"""The settings of `tpuprep asr`."""

import dataclasses
import itertools

from beam_pipeline.settings.options import COLUMN, GRAPH, READING, STORAGE, option
from beam_pipeline.settings.sound import ClipSettings
from beam_pipeline.settings.tables import TABLES
from beam_pipeline.settings.text import TOKENIZERS, TextSettings
from tpuprep.errors import UsageError


@dataclasses.dataclass(frozen=True, kw_only=True)
class AsrSettings(TextSettings, ClipSettings):
    """Audio with transcripts to a spectrogram and target ids."""

    job = "asr"
    formats = (
        *("common-voice", "spontaneous-speech", "ljspeech", "librispeech", "mls", "fleurs", "voxpopuli", "gigaspeech"),
        *("covost", "must-c", "huggingface", "datasets", "webdataset", "kaldi", "lhotse", "nemo", "nemo-tarred"),
        *("deepspeech", "segments", "stm", "subtitles", "sidecars", "audacity", *TABLES),
    )

    text_column: str | None = option(None, READING, f"A table's transcripts: {COLUMN}", metavar="COLUMN")
    translation_column: str | None = option(
        None, STORAGE, f"A table's translations, stored beside the transcripts: {COLUMN}, or none", metavar="COLUMN"
    )
    translation_tokenizer: str | None = option(None, GRAPH, "Their tokeniser alone", choices=TOKENIZERS)
    translation_vocab: str | None = option(None, GRAPH, "As --target-vocab, for them", metavar="FILE", path=True)
    shared_vocab: bool = option(False, GRAPH, "Build one vocabulary for transcripts and translations")
    ctc: bool = option(True, GRAPH, "Reject what CTC cannot align; --no-ctc adds start and end tokens instead")
    keep_empty: bool = option(False, STORAGE, "Keep clips whose transcript is empty, as examples of no speech")
    subsampling: int = option(1, STORAGE, "The factor by which your model shortens time, for that check", least=1)
    language: str | None = option(
        None, GRAPH, "The language that is spoken: for Whisper, MMS, or the rules of case", metavar="CODE"
    )
    language_column: str | None = option(None, STORAGE, f"Each row's language: {COLUMN}", metavar="COLUMN")
    task: str | None = option(
        None, GRAPH, "For Whisper; translate takes the English translations", choices=("transcribe", "translate")
    )
    leading_space: bool = option(True, GRAPH, "Start Whisper's text with a space, as in its training")
    timestamps: bool = option(False, GRAPH, "Join segments into Whisper's 30 s windows, and give their times")
    max_gap: float | None = option(None, STORAGE, "The most seconds between two segments of a window", least=0)
    new_vocab: bool = option(False, GRAPH, "Give a CTC model a new vocab.json, of this corpus's characters")

    def check(self) -> None:
        super().check()
        self._need_model_or_case("language")
        self._need_model("task", "leading_space", "timestamps", "new_vocab")
        for first, second in itertools.combinations(("language", "language_column", "languages"), 2):
            self._refuse_together(first, second, "a row has one language")
        self._check_sharing("translation", "char")
        if self.max_gap is not None and not (self.timestamps or self.may_inherit()):
            raise UsageError("--max-gap is for the windows of --timestamps. Give both, or leave it out.")
        if self.timestamps and not self.leading_space:
            raise UsageError("With --timestamps, the leading space is what parts two segments. Leave it on.")
        if self.timestamps and self.one_hot == "stored":
            raise UsageError("With --timestamps, the loader draws the labels. Leave --one-hot stored out.")

    def has_languages(self) -> bool:
        return bool(self.languages or self.language_column)

    def other_columns(self) -> dict[str, str]:
        columns = super().other_columns()
        if self.language_column:
            columns[self.language_column] = "--language-column"
        if self.translation_column and self.translation_column.lower() != "none":
            columns[self.translation_column] = "--translation-column"
        elif self.task == "translate" and not self.translation_column:
            columns["translation"] = ""
        return columns
