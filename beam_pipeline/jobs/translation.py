"""Parallel text."""

from collections.abc import Sequence
from typing import Any

from beam_pipeline.jobs.base import Field
from beam_pipeline.jobs.fields.language import LANGUAGE_TEXT, Language, check_against_earlier
from beam_pipeline.jobs.fields.language_tags import tags_for, with_tags
from beam_pipeline.jobs.fields.sentence_pair import SentencePair
from beam_pipeline.jobs.fields.tokenizer_setup import SideOptions, text_options
from beam_pipeline.jobs.findings.base import Inspection, ModelVerdicts
from beam_pipeline.jobs.findings.pairs import PairInspector
from beam_pipeline.jobs.findings.texts import text_inspectors
from beam_pipeline.jobs.leaks import PairLeaks
from beam_pipeline.jobs.packing import PACKING_FEATURES
from beam_pipeline.jobs.setup import Assembly, JobKind, Setup
from beam_pipeline.jobs.steps.alphabet import CheckAlphabet
from beam_pipeline.jobs.steps.base import Step
from beam_pipeline.jobs.steps.content import NoteContent
from beam_pipeline.jobs.steps.drift import FindDrift
from beam_pipeline.jobs.steps.holdout import HoldoutBySource
from beam_pipeline.jobs.steps.inspecting import InspectRows
from beam_pipeline.jobs.steps.languages import SetDirection
from beam_pipeline.jobs.steps.pairs import CheckLengthRatio, ComparePairs, MeasurePairs
from beam_pipeline.jobs.steps.texts import CheckTexts, CheckTokenizers, WarnOfOddTexts
from beam_pipeline.jobs.steps.training import TrainTokenizers
from beam_pipeline.jobs.steps.values import CheckKept
from beam_pipeline.readers.text.base import TextReader
from beam_pipeline.readers.text.direction import check_directions, check_languages
from beam_pipeline.readers.text.file_pairs import Flores, Iwslt, Moses, WmtFolder
from beam_pipeline.readers.text.line_pairs import LinePairs
from beam_pipeline.readers.text.sgm import Sgm
from beam_pipeline.readers.text.table import TextTable
from beam_pipeline.readers.text.wmt_xml import WmtXml
from beam_pipeline.rows.scores import WRONG_TRANSLATION
from beam_pipeline.settings import TranslationSettings
from tpuprep.cleaning import is_turkic
from tpuprep.features import prompted
from transforms.sequences import WrittenIn

_PREFIX_OF_BOTH = "--source-prefix goes before the sources of both directions, so it should name neither language."


def assemble(settings: TranslationSettings, setup: Setup) -> Assembly:
    check_against_earlier(bool(directions := settings.directions()), setup)
    shared, tags = settings.shared_vocab, tags_for(directions)
    sides = {
        "source": SideOptions("source", settings.source_tokenizer, settings.source_vocab, tags=tags),
        "target": SideOptions("target", settings.target_tokenizer, settings.target_vocab, tags=tags if shared else ()),
    }
    sides["source"] = sides["source"]._replace(prefix=settings.source_prefix or "")
    sides = {name: side._replace(written_in=_written_in(settings, setup, name)) for name, side in sides.items()}
    options = text_options(settings, setup, sides, "sentencepiece" if directions else "word", True, shared)
    pair = SentencePair(with_tags(options, directions, setup), setup, settings.truncate)
    verdicts = ModelVerdicts(WRONG_TRANSLATION, "Targets that the model does not take for translations")
    inspection = Inspection(settings, [verdicts, PairInspector(), *text_inspectors(pair)])
    names = [f"{side}{ending}" for side in sides for ending in ("", "_ids", "_mask", "_text")]
    names += [LANGUAGE_TEXT, "source_language", "target_language"] if directions else []
    names += prompted.FEATURES if pair.is_one_sequence else ()
    fields = [Language("source_language", "target_language"), pair] if directions else [pair]
    return Assembly(
        fields=fields,
        steps=_steps(settings, setup, fields, pair, inspection),
        leak_check=PairLeaks(settings.drop_leaks, ids_are_given=bool(settings.id_column or settings.row_fn)),
        inspection=inspection,
        features=(*names, "decoder_input_ids", "target_one_hot", *PACKING_FEATURES),
        padding_advice=""
        if settings.pack
        else "--buckets 8"
        if setup.model and not pair.is_one_sequence
        else "--pack or --buckets 8",
        pack=settings.pack,
        cuts_overlong=settings.truncate,
        file_digests=pair.options.digests(),
        warnings=[
            *_check_directions(settings.languages, setup),
            *[_PREFIX_OF_BOTH] * bool(settings.both_directions and settings.source_prefix),
        ],
    )


def _steps(
    settings: TranslationSettings, setup: Setup, fields: Sequence[Field], pair: SentencePair, inspection: Inspection
) -> list[Step | None]:
    # Buckets need every length beforehand, and the user's analysers must not see a pair that is then dropped.
    measures_all = bool(settings.buckets or settings.bucket_boundaries or setup.functions.adds_features)
    measures_all |= setup.change == "append"  # It is then known at once whether there is anything to add.
    return [
        HoldoutBySource(settings, pair),
        SetDirection(settings.languages, settings.both_directions) if settings.languages else None,
        CheckTexts(pair),
        CheckAlphabet(settings.source_alphabet, pair, "source") if settings.source_alphabet else None,
        CheckAlphabet(settings.alphabet, pair, "target") if settings.alphabet else None,
        CheckTokenizers(pair),
        CheckLengthRatio(settings.max_length_ratio, setup.filter_eval) if settings.max_length_ratio else None,
        CheckKept(setup.kept),
        FindDrift(inspection, bool(settings.languages)) if settings.findings else None,
        InspectRows(inspection),
        NoteContent(fields),
        ComparePairs(pair, settings.dedupe, settings.drop_leaks),
        TrainTokenizers(pair, settings) if pair.untrained() else None,
        MeasurePairs(pair, measures_all, setup.chose("max_length")),
        WarnOfOddTexts(pair),
    ]


def _written_in(settings: TranslationSettings, setup: Setup, side: str) -> WrittenIn:
    """Only where the rules for case differ between a side's languages must each example say its own."""
    if setup.earlier:  # Its graph has settled this.
        saved = setup.earlier.manifest["settings"]
        languages = {name: saved.get(name) for name in ("languages", "both_directions")}
        settings = settings.changed(input=(), target=(), **languages)
    name, place = f"{side}_language", settings.sides.index(side)
    codes = tuple(dict.fromkeys(pair[place] for pair in settings.directions())) or (getattr(settings, name) or "",)
    return WrittenIn("", name, name, codes) if len(set(map(is_turkic, codes))) > 1 else WrittenIn(codes[0])


def _implied(settings: TranslationSettings) -> dict[str, Any]:
    """Several languages share a vocabulary, unless the sides are told apart or have theirs from elsewhere."""
    apart = settings.source_vocab or settings.target_vocab or settings.source_tokenizer or settings.target_tokenizer
    return {"shared_vocab": bool(settings.languages) and not (apart or settings.model or settings.reuse_transform)}


def _check_directions(languages: Sequence[str], setup: Setup) -> list[str]:
    readers = [reader for reader in setup.readers if isinstance(reader, TextReader)]
    if not languages:
        return check_directions(sides for reader in readers for sides in reader.sides())
    return check_languages(
        [(languages[reader.input.number % len(languages)], sides) for reader in readers for sides in reader.sides()]
    )


_READERS = (Sgm, LinePairs, WmtXml, Iwslt, WmtFolder, Flores, Moses, TextTable)
KIND = JobKind(_READERS, ("source", "target"), assemble, _implied)
