"""A dataset in the making, kept under a name that only the same input, settings, code and release give."""

import dataclasses

import tpuprep
from beam_pipeline.dataset import changes, rejects, staging
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.jobs.fitted import FittedJob
from beam_pipeline.jobs.job import Job
from beam_pipeline.jobs.resolved import digest_of
from tpuprep.errors import TpuprepError

GRAPH_RECORD = "graph.json"


@dataclasses.dataclass(frozen=True)
class Build:
    """`attempt` rises when the same input has to be built afresh, since files that could not be read now can."""

    fitted: FittedJob
    workspace: Workspace
    fingerprint: str
    attempt: int = 0

    @classmethod
    def begin(cls, job: Job, workspace: Workspace, survey: Survey) -> "Build":
        """Stops on what the survey already shows to be wrong, and fixes the shapes that come from the data."""
        rejects.check_survey(job, survey, workspace)
        if refusal := changes.refusal(job, survey):
            staging.clear_all(workspace.output)
            raise TpuprepError(refusal)
        earlier = job.earlier and job.earlier.manifest["fingerprint"]
        fingerprint = digest_of([job.settings_digest, survey.digest, list(job.file_digests), earlier])
        return cls(FittedJob.fit(job.with_trained(survey.trained), survey.counts), workspace, fingerprint)

    @property
    def job(self) -> Job:
        return self.fitted.job

    @property
    def folder(self) -> str:
        return f"{self.workspace.staging}/builds/{tpuprep.__version__}-{self.fingerprint}" + f"-{self.attempt}" * bool(
            self.attempt
        )

    @property
    def graph_record(self) -> str:
        """Written once all the graph's files are."""
        return f"{self.folder}/{GRAPH_RECORD}"
