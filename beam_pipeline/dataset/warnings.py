"""What a user should know before training. Each warning names the option that helps.

Those that concern one field, such as unknown tokens, come from its encoder.
"""

import json
from collections.abc import Iterator

from beam_pipeline.dataset import changes
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.written import Written
from beam_pipeline.jobs.fitted import FittedJob
from beam_pipeline.readers.base import NO_EXAMPLES
from beam_pipeline.rows.counts import IndexCounts, Occurrences
from tpuprep.errors import counted
from tpuprep.manifest import TRAIN, Manifest, is_decoder
from tpuprep.roles import with_role

_LEAST_REAL_SHARE = 0.6
_NO_EXAMPLES = ("other_class", "thinned", *NO_EXAMPLES)  # The reasons of inputs that were never part of the set.


def warnings_for(build: Build, manifest: Manifest, survey: Survey, written: Written) -> list[str]:
    fitted, index, counts = build.fitted, survey.whole, written.total()
    warnings = [
        *fitted.job.warnings,
        *changes.warnings(fitted.job, survey.changes),
        *_losses(manifest, index),
        *fitted.job.leak_check.warnings(index),
        *(warning for encoder in fitted.encoders for warning in encoder.warnings(manifest, index, counts)),
        *_of_rows(written.listed.warned),
        *_padding(fitted, manifest),
    ]
    return [build.workspace.shown(warning) for warning in warnings]


def _of_rows(warned: Occurrences) -> Iterator[str]:
    """Those that `warn` has put on rows."""
    for warning, count in sorted(warned.counts.items()):
        (sentence, noun), examples = json.loads(warning), warned.of(warning)
        sentence = sentence.replace("{count}", counted(count, noun)).replace("{examples}", ", ".join(examples))
        yield sentence.replace("{example}", examples[0])


def _losses(manifest: Manifest, index: IndexCounts) -> Iterator[str]:
    for name, split in manifest["splits"].items():
        lost = sum(count for reason, count in split["rejected_by_reason"].items() if reason not in _NO_EXAMPLES)
        lost += index.dropped_markup[name]
        lost += sum(removal["removed"].get(name, 0) for removal in manifest.get("removals", ()))
        if lost and name != TRAIN:
            yield (
                f"{name} lost {lost:,} of {counted(lost + split['inputs'], 'input')}, so scores on it are not "
                f"those of the whole set{': see rejects.jsonl' * bool(split['rejected'])}."
            )


def _padding(fitted: FittedJob, manifest: Manifest) -> Iterator[str]:
    shares = manifest["splits"].get(TRAIN, {}).get("real_share", {})
    frames = [share for name, share in shares.items() if name in with_role(manifest, "input_frames", "target_frames")]
    advice = "more --buckets" if fitted.buckets else fitted.job.padding_advice
    if advice and fitted.job.model and not frames:
        advice += ", or trim=True in torch_dataset"
    wants_padding = manifest["settings"].get("features") == "whisper"
    real = sum(shares.values()) if is_decoder(manifest) else max(frames or shares.values(), default=1)
    if shares and advice and not wants_padding and real < _LEAST_REAL_SHARE:
        yield f"{1 - real:.0%} of {'frames' if frames else 'tokens'} are padding: try {advice}."
