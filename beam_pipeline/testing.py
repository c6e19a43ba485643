"""The conformance test that every reader passes, offered to readers in other packages.

def test_my_reader(tmp_path):
    write_my_layout(tmp_path)
    check_reader(MyReader, AsrSettings(input=tmp_path), [{"transcript": "hello", "split": "train"}, ...])
"""

import collections
import dataclasses
import pickle
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from beam_pipeline.jobs.kinds import KINDS
from beam_pipeline.jobs.plan import plan
from beam_pipeline.jobs.resolved import resolve
from beam_pipeline.jobs.steps.base import Corpus, fold
from beam_pipeline.jobs.steps.clips import LocateClips
from beam_pipeline.readers.base import Reader
from beam_pipeline.readers.rows import RowReading
from beam_pipeline.rows.table import OTHER_COLUMN, Row
from beam_pipeline.settings import Settings


def check_reader(reader: type[Reader], settings: Settings, expected: Sequence[Mapping[str, Any]]) -> None:
    """Raises `AssertionError` unless the reader reads the settings' one input by the rules, and as expected.

    `expected` has a dict for each example, in any order, with as many of its fields as you care about. One that is
    to be rejected needs its `reason`. For audio, `waveform` gives the samples that it must decode to, within 1e-3.
    """
    with tempfile.TemporaryDirectory(prefix="tpuprep-") as folder:
        _check(reader, settings, expected, folder)


def _check(reader: type[Reader], settings: Settings, expected: Sequence[Mapping[str, Any]], folder: str) -> None:
    job, (opened,) = plan(resolve(settings), layout=reader, copied=folder)
    fields = KINDS[settings.job].row_keys
    rows = _rows(job.reading, opened)
    _require(rows, "it gives no rows")
    _require(rows == _rows(job.reading, opened), "a second reading gives other rows")
    travelled = pickle.loads(pickle.dumps(opened))
    _require(
        rows == _rows(job.reading, travelled), "it gives other rows once it has been pickled, as it is for a worker"
    )
    one_by_one = [
        _rows(job.reading, pickle.loads(pickle.dumps(opened)), [section]) for section in list(opened.sections())[::-1]
    ]
    _require(rows == [row for some in one_by_one[::-1] for row in some], "a section depends on those read before it")

    for row in rows:
        _require(row["id"] and row["location"], f"a row lacks its id or its location: {row}")
        _require(bool(row["reason"]) == bool(row["detail"]), f"a reject needs both a reason and a detail: {row}")
        _require(row["reason"] or all(row[name] is not None for name in fields), f"a row lacks one of {fields}: {row}")
        for path in filter(None, (row[column] for column in job.file_columns)):
            _require(path.startswith(("/", "gs://")), f"a worker could not find {path}, which is not absolute")
    ids = collections.Counter(row["id"] for row in rows)
    _require(max(ids.values()) == 1, f"the id {ids.most_common(1)[0][0]} is given twice")
    _require(
        not any(opened.input.path in name for name in ids), "an id holds the input's path, and would change with it"
    )

    named = reader(dataclasses.replace(opened.input, split="named"))
    _require({row["split"] for row in _rows(job.reading, named)} == {"named"}, "it overrides the user's split")

    locating = [step for step in job.steps if isinstance(step, LocateClips)]
    table = fold(locating, pa.Table.from_pylist(rows, job.schema), Corpus())
    left = [{name.removeprefix(OTHER_COLUMN): value for name, value in row.items()} | row for row in table.to_pylist()]
    places = list(range(len(left)))
    for example in expected:
        wanted = {"reason": None} | {name: value for name, value in example.items() if name != "waveform"}
        place = next((n for n in places if all(left[n].get(name) == value for name, value in wanted.items())), None)
        _require(place is not None, f"no row has {wanted}; those that are left are {[left[n] for n in places][:5]}")
        places.remove(place)  # type: ignore[arg-type]
        if "waveform" in example:
            (clip, *_), samples = job.clips, np.asarray(example["waveform"])
            decoded, found = clip.reader.decode(table.slice(place, 1), len(samples) + 1)
            same = found.lengths[0] == len(samples) and np.allclose(found.waveforms.values, samples, rtol=0, atol=1e-3)
            _require(same, f"{left[place]['id']} decodes to other samples: {decoded['detail'][0]}")  # type: ignore[index]
    _require(not places, f"it gives more rows than expected, such as {[left[n] for n in places][:1]}")


def _rows(reading: RowReading, reader: Reader, sections: Any = None) -> list[Row]:
    reads = (read for section in sections or reader.sections() for read in reading.read(reader, [section]))
    return [row for read in reads for row in read.rows.to_pylist()]


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(f"The reader does not conform: {otherwise}.")
