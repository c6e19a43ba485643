"""A dataset in the making, kept under a name that only the same input, settings and release give."""

import dataclasses
import hashlib
import json
from typing import Any

import tpuprep
from beam_pipeline import losses
from beam_pipeline.jobs.base import Job
from beam_pipeline.survey import Survey
from beam_pipeline.vocabularies.pieces import suits_fast_op
from beam_pipeline.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class Build:
    """`resolved` holds every setting with its final value."""

    job: Job
    workspace: Workspace
    fingerprint: str
    resolved: dict[str, Any]

    @classmethod
    def begin(cls, job: Job, workspace: Workspace, survey: Survey) -> "Build":
        """Stops on what the survey already shows to be wrong, and fixes the shapes that come from the data."""
        losses.check_survey(job, survey, workspace)
        imported = [hashlib.sha256(t.model or t.vocabulary or b"").hexdigest() for t in job.tokenizers.values()]
        earlier = job.earlier and job.earlier.manifest["fingerprint"]
        fingerprint = _digest([settings_digest(job), survey.digest, imported, earlier])
        for name, (vocabulary, model) in survey.learned.items():
            fast = model is not None and suits_fast_op(model)
            job.tokenizers[name] = dataclasses.replace(
                job.tokenizers[name], vocabulary=vocabulary, model=model, fast=fast
            )
        return cls(job, workspace, fingerprint, job.settings.to_dict() | job.resolve(survey.tally))

    @property
    def folder(self) -> str:
        return f"{self.workspace.staging}/builds/{tpuprep.__version__}-{self.fingerprint}"

    @property
    def graph_record(self) -> str:
        """Written once all the graph's files are."""
        return f"{self.folder}/graph.json"


def settings_digest(job: Job) -> str:
    """Settings at their defaults are left out, so that a release with a new option still knows an old run."""
    defaults = type(job.settings)().to_dict()
    return _digest([job.settings.job, {k: v for k, v in job.settings.to_dict().items() if v != defaults[k]}])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
