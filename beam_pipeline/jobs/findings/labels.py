"""Findings in the labels of a corpus."""

from collections.abc import Iterator

from beam_pipeline.jobs.findings.base import Inspector, Kind, quoted
from beam_pipeline.rows.counts import IndexCounts, ShardCounts
from beam_pipeline.rows.findings import Finding
from tpuprep.errors import counted
from tpuprep.manifest import TRAIN, Manifest

_MOST_TIMES_THE_RAREST = 5


class LabelInspector(Inspector):
    kinds = {
        "unseen_labels": Kind("Labels that only evaluation has", 90, of_corpus=True),
        "unbalanced_labels": Kind("Unbalanced labels", 91, of_corpus=True),
    }

    def of_corpus(
        self, manifest: Manifest, index: IndexCounts, written: ShardCounts
    ) -> Iterator[tuple[str | None, Finding]]:
        if not (counts := manifest["splits"].get(TRAIN, {}).get("labels")):
            return
        for name, split in manifest["splits"].items():
            if unseen := [label for label in split.get("labels", ()) if label not in counts]:
                detail = f"{name} has {counted(len(unseen), 'label')} that train lacks: {quoted(', '.join(unseen))}"
                yield name, Finding("unseen_labels", len(unseen), detail, len(unseen), {"labels": unseen})
        most, least = max(counts, key=counts.__getitem__), min(counts, key=counts.__getitem__)
        if (times := counts[most] / counts[least]) >= _MOST_TIMES_THE_RAREST:
            detail = f"train has {counts[most]:,} examples of {quoted(most)}, and {counts[least]:,} of {quoted(least)}"
            yield TRAIN, Finding("unbalanced_labels", round(times, 1), detail)
