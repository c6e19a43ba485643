"""An example's language, or its pair of them. A shard holds only one, so that the loader can weigh them."""

from beam_pipeline.jobs.base import Encoder, Field
from beam_pipeline.jobs.setup import Setup
from beam_pipeline.rows.counts import IndexCounts
from beam_pipeline.rows.table import TEXT, Rows, count_by, numbers, with_columns
from tpuprep.errors import TpuprepError, UsageError
from transforms.arrays import TextInputStep

LANGUAGE_TEXT = "language_text"
_MOST_LANGUAGES = 1000


def check_against_earlier(has_languages: bool, setup: Setup) -> None:
    if setup.earlier and has_languages != (LANGUAGE_TEXT in setup.earlier.manifest["features"]):
        had, advice = ("without", "Leave them out") if has_languages else ("with", "Give each input's with --languages")
        raise UsageError(f"{setup.earlier.directory} was made {had} languages. {advice}, or {setup.earlier.way_out}.")


class Language(Field):
    """`sources` are the columns that it is made from, or that go with it."""

    identity_columns = ("language",)

    def __init__(self, *sources: str) -> None:
        self.columns = dict.fromkeys(("language", *sources), TEXT)

    def count(self, rows: Rows, counts: IndexCounts) -> None:
        counts.languages = count_by(with_columns(rows, length=numbers(rows, "length")), "split", "language", "length")

    def fit(self, counts: IndexCounts) -> Encoder:
        if len(found := sorted({language for _, language, _ in counts.languages})) > _MOST_LANGUAGES:
            raise TpuprepError(
                f"There are {len(found):,} languages, such as {found[0][:40]!r}, and the limit is {_MOST_LANGUAGES:,}. "
                "Check that --language-column names the right column."
            )
        inputs = {LANGUAGE_TEXT: "language"}
        return Encoder(step=TextInputStep(LANGUAGE_TEXT), plain_inputs=inputs, stored_texts=inputs, format_version=2)
