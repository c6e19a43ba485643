"""A reject must not outlive its cause.

A file can be mended while its size and time stay as they are, as when it was only unreadable. So whatever an earlier
run has left is used again only if the files that it could not read still cannot be.
"""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

import tpuprep
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.rejects import read_rejects
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.jobs.fields.clip_reading import FILE_FAULTS
from beam_pipeline.jobs.job import Job
from beam_pipeline.jobs.resolved import digest_of
from beam_pipeline.jobs.steps.base import Corpus, Step
from beam_pipeline.rows import spill
from beam_pipeline.rows.digest import digest
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import TEXT, Rows, kept


def applied(step: Step, rows: Rows, corpus: Corpus, job: Job, workspace: Workspace) -> Rows:
    """The result of a costly step, which is kept for a resumed run."""
    settings = [job.steps.index(step), job.settings, job.settings_digest]
    path = f"{workspace.staging}/probes/{digest_of([tpuprep.__version__, digest(rows), corpus.census.rows, *settings])}"
    if entry := storage.stat(path):
        failed = _faults(saved := spill.load([SpilledRows(path, 0, entry.size)]))
        again = rows.filter(pc.is_in(rows["id"], pa.array(failed, TEXT)))
        if not failed or _faults(step.apply(again, corpus)) == failed:
            return saved
    spill.save(rows := step.apply(rows, corpus), path)
    return rows


def _faults(rows: Rows) -> list[str]:
    return rows["id"].filter(pc.is_in(rows["reason"], pa.array(FILE_FAULTS, TEXT))).to_pylist()


def mended_input(build: Build, survey: Survey, reject_files: Iterable[str]) -> str | None:
    """The location of an input that failed as it was written, by these files, and that can be read now."""
    rejects = (row for path in reject_files for row in read_rejects(path))
    failed = pa.array([row["id"] for row in rejects if row["reason"] in FILE_FAULTS], TEXT)
    if not (len(failed) and build.job.clips):
        return None
    for spilled in survey.rows:
        rows = kept(spill.load([spilled]))
        if location := build.fitted.mended(rows.filter(pc.is_in(rows["id"], failed))):
            return location
    return None
