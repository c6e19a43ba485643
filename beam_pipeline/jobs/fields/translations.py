"""Speech translation: where each clip's translation comes from."""

import dataclasses
from collections.abc import Mapping

import pyarrow as pa

from beam_pipeline.jobs.pretrained.whisper import Whisper
from beam_pipeline.jobs.setup import Setup
from beam_pipeline.readers.base import TRANSLATION
from beam_pipeline.readers.tables.columns import is_off
from beam_pipeline.readers.tables.languages import matching_codes
from beam_pipeline.rows.table import OTHER_COLUMN, TEXT
from beam_pipeline.settings import AsrSettings
from tpuprep.errors import UsageError

ORIGINAL = "transcript_text"  # Where a translation takes the transcript's place, that is kept under this name.


@dataclasses.dataclass(frozen=True)
class Translations:
    """`name` is the corpus's column. With `replaces`, a translation is the one target, as for Whisper."""

    name: str
    replaces: bool

    @property
    def columns(self) -> Mapping[str, pa.DataType]:
        return dict.fromkeys((OTHER_COLUMN + self.name, TRANSLATION, *[ORIGINAL] * self.replaces), TEXT)


def translations_for(settings: AsrSettings, setup: Setup) -> Translations | None:
    """A corpus for speech translation gives them unasked, unless the data is for a model that would not take them."""
    named, languages = settings.translation_column, [reader.translated_into for reader in setup.readers]
    is_whisper, offered = isinstance(setup.model, Whisper), [language is not None for language in languages]
    if is_whisper and settings.task == "translate" and not is_off(named):
        for language in (code for code in languages if code and not matching_codes(code, ["en"])):
            raise UsageError(
                f"Whisper translates only into English, and these translations are in {language}. Leave --task out."
            )
        return Translations(named or TRANSLATION, replaces=True) if named or any(offered) else None
    if named and not is_off(named) and is_whisper:
        raise UsageError("Whisper has one target. Pass --task translate, or leave --translation-column out.")
    is_wanted = (
        not is_off(named)
        if named
        else bool(offered) and all(offered) and not (setup.model or TRANSLATION in setup.kept)
    )
    if setup.earlier:
        had_them = TRANSLATION in setup.earlier.manifest["vocabularies"]
        if named and is_wanted != had_them:
            raise UsageError(
                f"The reused graph has {'' if had_them else 'no '}translations. Leave --translation-column out."
            )
        is_wanted = had_them
    if not is_wanted and (settings.translation_tokenizer or settings.translation_vocab or settings.shared_vocab):
        raise UsageError("There are no translations to tokenise. Name their column with --translation-column.")
    return Translations(named or TRANSLATION, replaces=False) if is_wanted else None
