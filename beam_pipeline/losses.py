"""The rejects: their file, and the checks that stop a run which has lost too much."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from beam_pipeline import storage
from beam_pipeline.jobs.base import MISFIT, Job
from beam_pipeline.rows import Tally, batched, under
from beam_pipeline.splits import parse_input
from beam_pipeline.stages.read import names_subset
from beam_pipeline.survey import Survey
from beam_pipeline.workspace import Workspace
from tpuprep.errors import TpuprepError, counted, suggest
from tpuprep.manifest import REJECTS, TRAIN

_SORTED_UP_TO = 1_000_000
_SHOWN = 3
_LENGTH_OPTIONS = {"too_long", "transcript_too_long", "ctc_unalignable"}


def gather(pieces: Sequence[str], path: str, workspace: Workspace) -> None:
    """Joins files of rejects into one, sorted by location unless there are millions."""
    lines: list[str] = []
    with storage.creating(path) as file:
        for some in batched(pieces, 16):
            for content in storage.each(storage.read, some, storage.is_remote(path)):
                lines += workspace.shown(content.decode()).splitlines(keepends=True)
            if len(lines) > _SORTED_UP_TO:
                file.write("".join(lines).encode())
                lines = []
        file.write("".join(sorted(lines, key=_naturally)).encode())


def _naturally(line: str) -> str:
    return re.sub(r':(\d+)"', lambda match: f':{match[1]:0>12}"', line[line.index('"location"') :], count=1) + line


def accounts(tally: Tally) -> dict[str, dict[str, Any]]:
    """Each split's `inputs` (kept) and `rejected_by_reason`, with train first."""
    names = {key[1] for key in tally if key[0] in ("inputs", "rows", "rejected")}
    return {
        name: {
            "examples": tally["rows", name],
            "inputs": tally["inputs", name],
            "rejected_by_reason": under(tally, "rejected", name),
        }
        for name in sorted(names, key=lambda name: (name != TRAIN, name != "validation", name))
    }


def no_examples(job: Job) -> TpuprepError:
    inputs = ", ".join(parse_input(text)[1] for text in job.settings.input) or "The input"
    return TpuprepError(
        f"{inputs} is empty: it holds no examples for {job.settings.job}. Check the path and the layout."
    )


def check_survey(job: Job, survey: Survey, workspace: Workspace) -> None:
    """What is known before any shard is written."""
    settings, splits = job.settings, accounts(survey.tally)
    subsets = list(under(survey.tally, "subset"))
    for name in settings.splits if subsets else ():
        if not any(names_subset(name, subset) for subset in subsets):
            raise TpuprepError(
                f"--splits asks for {name}, and the corpus has no such split.{suggest(name, subsets)} "
                f"It has: {', '.join(subsets)}."
            )
    if misfits := under(survey.tally, "misfit"):
        _, location, split, detail = max(misfits)
        count = sum(account["rejected_by_reason"].get(MISFIT, 0) for account in splits.values())
        instead = "cut" if getattr(settings, "truncate", False) else "drop"
        raise TpuprepError(
            f"{location} ({split}) does not fit: {detail}. That is the longest of {counted(count, 'such example')}. "
            f"Evaluation sets stay whole: raise the limit, or pass --filter-eval to {instead} them, "
            "which changes scores."
        )
    check(job, splits, survey.rejects, workspace)


def check(job: Job, splits: Mapping[str, Mapping[str, Any]], rejects: Sequence[str], workspace: Workspace) -> None:
    settings = job.settings
    if not splits:
        raise no_examples(job)

    def stop(cause: str, split: str, remedy: str, reasons: Mapping[str, int]) -> TpuprepError:
        path = f"{workspace.staging}/{REJECTS}"
        gather(rejects, path, workspace)
        rows = map(json.loads, storage.read(path, 0, 1 << 22).split(b"\n")[:-1])
        shown = [f"\n  {r['location']}: {r['detail']}" for r in rows if r["split"] == split and r["reason"] in reasons]
        counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
        return TpuprepError(f"{cause} ({counts}):{''.join(shown[:_SHOWN])}\nAll are listed in {path}. {remedy}")

    for name, account in splits.items():
        asked = job.filters | (_LENGTH_OPTIONS if settings.filter_eval and name != TRAIN else set())
        reasons = {reason: count for reason, count in account["rejected_by_reason"].items() if reason not in asked}
        lost = sum(reasons.values())
        if lost and (rate := lost / (lost + account["inputs"])) > settings.max_reject_rate:
            cause = f"{name} loses {lost:,} of {counted(lost + account['inputs'], 'input')}, which is {rate:.1%}"
            remedy = f"Mend them, or raise --max-reject-rate from {settings.max_reject_rate:g}."
            raise stop(cause, name, remedy, reasons)

    required = [*settings.holdout, *filter(None, (parse_input(text)[0] for text in settings.input))]
    required += [name for name in splits if name == TRAIN or settings.splits or len(splits) == 1]
    if settings.holdout or (job.needs_train and not job.earlier):
        required.append(TRAIN)
    for name in required:
        if name in splits and not splits[name]["examples"]:
            remedy = "Mend them, or loosen the filters."
            raise stop(f"Nothing is left of {name}", name, remedy, splits[name]["rejected_by_reason"])
        if name not in splits:
            if name in settings.holdout or (name == TRAIN and settings.holdout):
                remedy = "There are too few speakers or sentences for that --holdout: change its share, or the --seed."
            elif name == TRAIN:
                remedy = "Vocabularies and statistics come from it: give an --input for it, or --reuse-transform."
            else:
                remedy = "Check the path of its --input."
            raise TpuprepError(f"The split {name} is empty. {remedy}")
    if not any(account["examples"] for account in splits.values()):
        name = next(iter(splits))
        raise stop("No example is left", name, "Mend them, or loosen the filters.", splits[name]["rejected_by_reason"])
