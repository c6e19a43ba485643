"""What a run from and to a bucket asks for, at three sizes, and what follows for a very large corpus.

These are counts against the storage emulator, and not times.
"""

import dataclasses
import logging
import math
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pytest

from benchmarks import corpora


@dataclasses.dataclass
class Tally:
    """`receipts` and `spilled` are bytes: those that the commit holds, and those of the rows that are shuffled."""

    rows: float = 0
    tables: float = 0
    pieces: float = 0
    requests: float = 0
    downloaded: float = 0
    uploaded: float = 0
    written: float = 0
    spilled: float = 0
    shards: float = 0
    receipts: float = 0

    def __str__(self) -> str:
        return ", ".join(f"{name} {value:,.0f}" for name, value in vars(self).items())


def _tally(job: str, folder: Path, *names: str, **options: Any) -> Tally:
    """`names` are those of the input and the target in the folder, if it is not the input itself."""
    import beam_pipeline
    from beam_pipeline.dataset import commit
    from beam_pipeline.dataset.survey import Survey
    from beam_pipeline.dataset.workspace import Workspace
    from beam_pipeline.settings import JOBS
    from tests import cloud
    from tests.helpers import copy_tree

    tally, scatter, plan = Tally(), Workspace.scatter, commit.plan_commit

    def counted(workspace: Workspace, rows: Any, keys: np.ndarray) -> Iterator[Any]:
        tally.pieces += len(np.unique(keys))
        return scatter(workspace, rows, keys)

    def planned(graph: Any, written: Any, build: Any) -> None:
        survey = Survey.load(build.workspace)
        tally.rows, tally.tables = survey.counts.examples.total(), len(survey.rows)
        tally.spilled, tally.written = (
            survey.counts.spilled_bytes,
            sum(shard.receipt.file["bytes"] for shard in written.shards),
        )
        tally.shards, tally.receipts = len(written.shards), len(pickle.dumps(written.shards))
        plan(graph, written, build)

    with (
        pytest.MonkeyPatch.context() as environment,
        cloud.storage_emulator(environment) as bucket,
        mock.patch.object(Workspace, "scatter", counted),
        mock.patch.object(commit, "plan_commit", planned),
    ):
        copy_tree(folder, source := f"{cloud.BUCKET}/in")
        bucket.requests.clear()
        paths: Any = dict(zip(("input", "target"), [f"{source}/{name}" for name in names] or [source], strict=False))
        beam_pipeline.run(JOBS[job](output=f"{cloud.BUCKET}/out", local_workers=1, **paths, **options))
    tally.requests = len(bucket.requests)
    tally.downloaded = sum(size for method, _, size in bucket.requests if method == "GET")
    tally.uploaded = sum(size for method, _, size in bucket.requests if method != "GET")
    return tally


def _most_pieces(tables: float, groups: float, size: float) -> float:
    """Of one shuffle of `size` bytes. A lane of a relay holds about one batch, and may spill over into a second."""
    from beam_pipeline.stages.regroup import FAN_OUT, RELAYED_BYTES, first_width

    width = first_width(math.ceil(groups))
    return tables * math.ceil(groups / width) + round(math.log(width, FAN_OUT)) * FAN_OUT * 2 * size / RELAYED_BYTES


def _project(name: str, tallies: list[Tally], rows: float, rows_in_a_table: float, shuffles: int) -> None:
    """Bytes go on as between the two largest runs. Tables, shards and pieces follow from the rules that make them."""
    from beam_pipeline.dataset.layout import shard_count

    for tally in tallies:
        print(f"  {tally}", flush=True)
    small, large = (np.array(dataclasses.astuple(tally)) for tally in tallies[-2:])
    whole = Tally(*(large + (large - small) * (rows - large[0]) / (large[0] - small[0])))
    whole.tables, whole.shards = rows / rows_in_a_table, shard_count(whole.written)
    whole.receipts = whole.shards * tallies[-1].receipts / tallies[-1].shards
    whole.pieces = shuffles * _most_pieces(whole.tables, whole.shards, whole.spilled)
    print(f"  => {name}: {whole}", flush=True)


def scale() -> None:
    logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)  # It logs each object that is not there.
    speech = [_tally("asr", corpora.utterances(hours)) for hours in (0.25, 1, 4)]
    _project("100,000 hours", speech, speech[-1].rows / 4 * 100_000, 500, shuffles=2)
    sizes = (25_000, 100_000, 400_000)
    text = [_tally("translation", corpora.pairs(size), "text.src", "text.tgt", max_length=48) for size in sizes]
    _project("a billion pairs", text, 1e9, text[-1].rows / text[-1].tables, shuffles=1)
