"""Audio with transcripts."""

import dataclasses
from collections.abc import Sequence

from beam_pipeline.jobs.base import Field
from beam_pipeline.jobs.fields.clip import ClipField, ClipOptions, implied_rate
from beam_pipeline.jobs.fields.language import LANGUAGE_TEXT, Language, check_against_earlier
from beam_pipeline.jobs.fields.tokenizer_setup import SideOptions, TextOptions, text_options
from beam_pipeline.jobs.fields.transcript import TimedTranscript, Transcript, WhisperTranscript
from beam_pipeline.jobs.fields.translations import ORIGINAL, Translations, translations_for
from beam_pipeline.jobs.findings.base import Inspection, ModelVerdicts
from beam_pipeline.jobs.findings.clips import ClipInspector, SameAudio, SpeakingRate
from beam_pipeline.jobs.findings.texts import text_inspectors
from beam_pipeline.jobs.leaks import ClipLeaks
from beam_pipeline.jobs.pretrained.ctc import WORD_DELIMITER, CtcModel
from beam_pipeline.jobs.pretrained.whisper import Whisper
from beam_pipeline.jobs.setup import Assembly, JobKind, Setup
from beam_pipeline.jobs.steps.alphabet import CheckAlphabet
from beam_pipeline.jobs.steps.base import Step
from beam_pipeline.jobs.steps.clips import CheckChannel, LocateClips, MeasureFrames, ProbeClips
from beam_pipeline.jobs.steps.content import NoteContent
from beam_pipeline.jobs.steps.holdout import HoldoutBySpeaker
from beam_pipeline.jobs.steps.ids import MakeIdsUnique
from beam_pipeline.jobs.steps.inspecting import InspectRows, early_sound_inspection
from beam_pipeline.jobs.steps.languages import SetLanguage, UseWhisperCodes
from beam_pipeline.jobs.steps.texts import CheckTokenizers, WarnOfOddTexts
from beam_pipeline.jobs.steps.training import TrainTokenizers
from beam_pipeline.jobs.steps.transcripts import CheckTranscript, MeasureTranscript, PlaceTranslations
from beam_pipeline.jobs.steps.values import CheckKept
from beam_pipeline.jobs.steps.windows import ClampTimes, JoinWindows, PlaceMalformed
from beam_pipeline.readers.audio.common_voice import CommonVoice
from beam_pipeline.readers.audio.covost import Covost
from beam_pipeline.readers.audio.deepspeech import DeepSpeech
from beam_pipeline.readers.audio.fleurs import Fleurs
from beam_pipeline.readers.audio.gigaspeech import GigaSpeech
from beam_pipeline.readers.audio.hub_dataset import HubDataset
from beam_pipeline.readers.audio.huggingface import HuggingFace
from beam_pipeline.readers.audio.kaldi import Kaldi
from beam_pipeline.readers.audio.lhotse import Lhotse
from beam_pipeline.readers.audio.librispeech import LibriSpeech
from beam_pipeline.readers.audio.ljspeech import LjSpeech
from beam_pipeline.readers.audio.mls import Mls
from beam_pipeline.readers.audio.mustc import MustC
from beam_pipeline.readers.audio.nemo import Nemo
from beam_pipeline.readers.audio.nemo_tarred import NemoTarred
from beam_pipeline.readers.audio.segments import Segments
from beam_pipeline.readers.audio.sidecars import Audacity, Sidecars
from beam_pipeline.readers.audio.spontaneous import SpontaneousSpeech
from beam_pipeline.readers.audio.stm import Stm
from beam_pipeline.readers.audio.subtitles import Subtitles
from beam_pipeline.readers.audio.table import AudioTable
from beam_pipeline.readers.audio.voxpopuli import VoxPopuli
from beam_pipeline.readers.audio.webdataset import WebDataset
from beam_pipeline.readers.base import TRANSLATION
from beam_pipeline.rows.scores import WRONG_TRANSCRIPT
from beam_pipeline.rows.table import OTHER_COLUMN
from beam_pipeline.settings import AsrSettings
from transforms.sequences import WrittenIn
from transforms.whisper_labels import LANGUAGE, PREVIOUS, TIMES

_FEATURES = ("waveform", "spectrogram", "spectrogram_length", "transcript", "decoder_input_ids")
_TARGET_FEATURES = ("target_ids", "target_length", "target_text", "target_mask", "target_one_hot")
_WHISPER_FEATURES = (LANGUAGE, TIMES, PREVIOUS, "prompt_ids", "prompt_length", ORIGINAL)
_TRANSLATION_FEATURES = tuple(TRANSLATION + end for end in ("", "_ids", "_length", "_text", "_mask", "_input_ids"))


def assemble(settings: AsrSettings, setup: Setup) -> Assembly:
    check_against_earlier(settings.has_languages(), setup)
    language = [Language(OTHER_COLUMN + settings.language_column) if settings.language_column else Language()]
    clip = ClipField(ClipOptions.of(settings, "logmel"), setup, sets_bucket=True)
    space = WORD_DELIMITER if settings.new_vocab else " "
    target = SideOptions("transcript", settings.target_tokenizer, settings.target_vocab, space=space)
    sides = {"target": target._replace(written_in=_written_in(settings))}
    translations = translations_for(settings, setup)
    if translations and not translations.replaces:
        given = settings.translation_tokenizer, settings.translation_vocab
        sides[TRANSLATION] = SideOptions(TRANSLATION, *given, ends=True)
    options = text_options(settings, setup, sides, "char", not settings.ctc, settings.shared_vocab)
    options = dataclasses.replace(options, keep_empty=settings.keep_empty)
    transcript = _transcript(settings, options, setup, clip, translations)
    inspectors = [
        ModelVerdicts(WRONG_TRANSCRIPT, "Transcripts that do not say what the model hears"),
        ClipInspector(clip),
        SameAudio(clip, "transcript"),
        SpeakingRate(clip, "transcript"),
        *text_inspectors(transcript),
    ]
    inspection = Inspection(settings, inspectors)
    fields = [*language * settings.has_languages(), clip, transcript]
    return Assembly(
        fields=fields,
        steps=_steps(settings, setup, fields, transcript, inspection),
        leak_check=ClipLeaks("audio", "transcript", transcript),
        inspection=inspection,
        features=(
            *_FEATURES,
            *_TARGET_FEATURES,
            *[LANGUAGE_TEXT] * settings.has_languages(),
            *(_WHISPER_FEATURES if isinstance(setup.model, Whisper) else ()),
            *(_TRANSLATION_FEATURES if TRANSLATION in sides else ()),
        ),
        padding_advice="--buckets 8",
        file_digests=options.digests(),
    )


def _steps(
    settings: AsrSettings, setup: Setup, fields: Sequence[Field], transcript: Transcript, inspection: Inspection
) -> list[Step | None]:
    clip, has_languages = transcript.clip, settings.has_languages()
    note = NoteContent(fields)
    alike = [*setup.kept, *filter(None, [settings.language_column])]
    return [
        HoldoutBySpeaker(settings, whole_recordings=settings.timestamps),
        SetLanguage(settings.languages, settings.language_column) if has_languages else None,
        CheckChannel(clip),
        PlaceMalformed() if settings.timestamps else None,
        PlaceTranslations(transcript.translations) if transcript.translations else None,
        CheckTranscript(transcript),
        CheckAlphabet(settings.alphabet, transcript, "target") if settings.alphabet else None,
        CheckTokenizers(transcript),
        UseWhisperCodes(setup.model) if has_languages and isinstance(setup.model, Whisper) else None,
        CheckKept(setup.kept),
        *([note, JoinWindows(transcript, settings.max_gap, alike)] if isinstance(transcript, TimedTranscript) else []),
        InspectRows(inspection),
        None if isinstance(transcript, TimedTranscript) else note,
        MakeIdsUnique(setup.tags),
        LocateClips(clip),
        ProbeClips(clip),
        *early_sound_inspection(inspection, clip),
        TrainTokenizers(transcript, settings) if transcript.untrained() else None,
        MeasureFrames(clip),
        ClampTimes(clip.reader.rate) if settings.timestamps else None,
        MeasureTranscript(transcript, setup.chose("max_length")),
        WarnOfOddTexts(transcript),
    ]


def _written_in(settings: AsrSettings) -> WrittenIn:
    if settings.task == "translate":
        return WrittenIn("en")
    return WrittenIn("", LANGUAGE_TEXT, "language") if settings.has_languages() else WrittenIn(settings.language or "")


def _transcript(
    settings: AsrSettings, options: TextOptions, setup: Setup, clip: ClipField, translations: Translations | None
) -> Transcript:
    match setup.model:
        case Whisper() if settings.timestamps:
            return TimedTranscript(options, setup, clip, translations)
        case Whisper():
            return WhisperTranscript(options, setup, clip, translations)
        case CtcModel():
            return Transcript(options, setup, clip, translations, setup.model.convolutions)
    return Transcript(
        options, setup, clip, translations, [(settings.subsampling, settings.subsampling)] if settings.ctc else []
    )


# Those that are known by a name near the top come before those that have to search deep.
_READERS = (
    Segments,
    *(Covost, CommonVoice, SpontaneousSpeech, NemoTarred, GigaSpeech, Lhotse, Fleurs, VoxPopuli, LjSpeech, HuggingFace),
    *(Mls, LibriSpeech, Kaldi, HubDataset, MustC, WebDataset, Nemo, DeepSpeech, Stm, Subtitles),
    *(Audacity, Sidecars, AudioTable),
)
KIND = JobKind(_READERS, ("audio", "transcript"), assemble, implied_rate)
