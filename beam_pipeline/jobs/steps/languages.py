"""Giving each row its language, or its pair of them."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.pretrained.whisper import Whisper
from beam_pipeline.jobs.steps.base import Corpus, Step
from beam_pipeline.readers.tables.languages import matching_codes
from beam_pipeline.rows.table import OTHER_COLUMN, TEXT, Rows, equal, numbers, present, reject, text, with_columns
from transforms.whisper_labels import LANGUAGE

REVERSED = "#reversed"  # Ends the id of a pair that has been turned round.


class SetLanguage(Step):
    """It comes from `names`, which has one for each input or one for all, or else from the corpus's `column`."""

    writes = ("language",)

    def __init__(self, names: Sequence[str], column: str | None) -> None:
        self._names, self._column = names, column
        self.reads = [OTHER_COLUMN + column] if column else []

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        if not self._column:
            return with_columns(rows, language=_of_inputs(rows, self._names))
        rows = with_columns(rows, language=pc.utf8_trim_whitespace(rows[OTHER_COLUMN + self._column].fill_null("")))
        detail = f"its {self._column} is blank; fill it in, which --row-fn can do"
        return reject(rows, equal(rows, "language", ""), "unknown_language", detail)


class SetDirection(Step):
    """A name is SOURCE-TARGET. With `both_directions`, each row also comes turned round, in the same split."""

    reads = ("source", "target")
    writes = ("id", "source", "target", "language", "source_language", "target_language")

    def __init__(self, names: Sequence[str], both_directions: bool) -> None:
        self._names, self._both_directions = names, both_directions

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        sources, targets = (_of_inputs(rows, [name.split("-")[side] for name in self._names]) for side in (0, 1))
        rows = with_columns(rows, source_language=sources, target_language=targets)
        if self._both_directions:
            ids = pc.binary_join_element_wise(rows["id"], text(REVERSED), text(""))
            turned = with_columns(rows, id=ids, source=rows["target"], target=rows["source"])
            rows = pa.concat_tables([rows, with_columns(turned, source_language=targets, target_language=sources)])
        names = pc.binary_join_element_wise(rows["source_language"], rows["target_language"], text("-"))
        return with_columns(rows, language=names).combine_chunks()


class UseWhisperCodes(Step):
    """However a row spells its language, it has the model's code from here on."""

    reads = ("language",)
    writes = ("language", LANGUAGE)

    def __init__(self, model: Whisper) -> None:
        self._model = model

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        cells = rows["language"].combine_chunks()
        names = cells.dictionary_encode()
        codes = [next(iter(matching_codes(name, self._model.languages)), None) for name in names.dictionary.to_pylist()]
        rows = with_columns(rows, **dict.fromkeys(self.writes, pa.array(codes, TEXT).take(names.indices)))

        def detail(row: int) -> str:
            return (
                f"its language is {cells[row].as_py()[:40]!r}, which is no language of "
                f"{self._model.name}; give it a code such as en with --row-fn"
            )

        return reject(rows, ~present(rows, LANGUAGE), "unknown_language", detail)


def _of_inputs(rows: Rows, values: Sequence[str]) -> pa.Array:
    return pa.array(values, TEXT).take(numbers(rows, "input") % len(values))
