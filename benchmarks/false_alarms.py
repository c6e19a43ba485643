"""What each kind of finding flags in real corpora that are taken to be clean. They lie in $TPUPREP_TEST_DATA."""

import collections
from collections.abc import Callable
from pathlib import Path
from typing import Any

import beam_pipeline
from benchmarks import real_corpora


def _news(language: str) -> Callable[[Path], Any]:
    def settings(root: Path) -> Any:
        source, target = (f"{root}/ntrex/newstest2019-{name}.txt" for name in ("src.eng", f"ref.{language}"))
        return beam_pipeline.TranslationSettings(input=[source], target=[target])

    return settings


CORPORA: dict[str, Callable[[Path], Any]] = {
    "Speech Commands": lambda root: beam_pipeline.KeywordsSettings(input=[f"{root}/speech_commands"]),
    "FSDD": lambda root: beam_pipeline.KeywordsSettings(input=[f"{root}/fsdd"], label_pattern="^(.)_"),
    "LibriSpeech": lambda root: beam_pipeline.AsrSettings(input=[f"{root}/LibriSpeech"]),
    "LJSpeech": lambda root: beam_pipeline.AsrSettings(input=[f"{root}/ljspeech"]),
    "Common Voice": lambda root: beam_pipeline.AsrSettings(input=[f"{root}/common_voice"]),
    "Tatoeba fra": lambda root: beam_pipeline.TranslationSettings(input=[f"{root}/tatoeba/fra.txt"]),
    "Tatoeba cmn": lambda root: beam_pipeline.TranslationSettings(input=[f"{root}/tatoeba/cmn.txt"]),
    **{f"NTREX {language}": _news(language) for language in ("deu", "fra", "rus", "zho-CN")},
}


def found_in(settings: Any) -> tuple[int, list[Any]]:
    """The number of examples, and each finding with the number of its row. It runs no pipeline."""
    import pyarrow as pa

    from beam_pipeline.jobs.steps.base import Corpus, before_tallies, fold
    from beam_pipeline.jobs.steps.inspecting import InspectSound, MeasureSound
    from beam_pipeline.rows.findings import findings_of
    from beam_pipeline.rows.table import kept
    from tests.helpers import checked, opened, tables_of

    job, readers = opened(settings)
    rows = pa.concat_tables(checked(job, table) for table in tables_of(job, readers))
    of_sound = [MeasureSound(*job.clips), InspectSound(job.inspection, job.clips[0])] if job.clips else []
    rows = fold([*job.steps[len(before_tallies(job.steps)) :], *of_sound], rows, Corpus(job.census(rows)))
    return len(kept(rows)), list(findings_of(rows))


def false_alarms() -> None:
    for name, settings in CORPORA.items():
        count, found = found_in(settings(real_corpora.samples()))
        print(f"  {name}, {count:,} examples: {dict(collections.Counter(finding.kind for _, finding in found))}")
