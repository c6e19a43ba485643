"""The settings of the jobs that look for findings."""

import dataclasses
from collections.abc import Sequence

from beam_pipeline.settings.base import Settings
from beam_pipeline.settings.options import DATA, STORAGE, option
from tpuprep.errors import UsageError


@dataclasses.dataclass(frozen=True, kw_only=True)
class FindingSettings(Settings):
    findings: bool = option(True, STORAGE, "Look for suspect examples, and list them in findings.jsonl")
    drop_findings: Sequence[str] = option(
        (), DATA, "Reject the training examples with these kinds of finding", metavar="KIND,...", filters=True
    )

    def check(self) -> None:
        super().check()
        if self.drop_findings and not self.findings:
            raise UsageError("--drop-findings and --no-findings do not go together. Leave one of them out.")
