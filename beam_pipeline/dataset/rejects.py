"""The rejects: their file, and the checks that stop a run which has lost too much."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.files.ahead import batched
from beam_pipeline.jobs.fields.lengths import MISFIT
from beam_pipeline.jobs.job import Job
from beam_pipeline.readers.splits import is_asked_for
from beam_pipeline.rows.counts import IndexCounts, within
from beam_pipeline.rows.table import Row
from tpuprep.errors import TpuprepError, counted, suggest
from tpuprep.manifest import REJECTS, TRAIN

_SORTED_UP_TO = 1_000_000
_SHOWN = 3
_REASONS_OF_FILTER_EVAL = {"too_long", "transcript_too_long", "ctc_unalignable"}


class Account(NamedTuple):
    """What has become of one split: its examples, the inputs that gave them, and the rejects by their reason."""

    examples: int
    inputs: int
    rejected: dict[str, int]


def accounts(counts: IndexCounts) -> dict[str, Account]:
    """By split, with train first."""
    names = {*counts.examples, *counts.inputs, *(split for split, _ in counts.rejected)}
    return {
        name: Account(counts.examples[name], counts.inputs[name], within(counts.rejected, name))
        for name in sorted(names, key=lambda name: (name != TRAIN, name != "validation", name))
    }


def gather(files: Sequence[str], path: str, workspace: Workspace) -> None:
    """Joins files of rejects, or of findings, into one, sorted by location unless there are millions."""
    lines: list[str] = []
    with storage.creating(path) as file:
        for some in batched(files, 16):
            for content in storage.each(storage.read, some, storage.is_remote(path)):
                lines += workspace.shown(content.decode(), in_json=True).splitlines(keepends=True)
            if len(lines) > _SORTED_UP_TO:
                file.write("".join(lines).encode())
                lines = []
        file.write("".join(sorted(lines, key=_naturally)).encode())


def _naturally(line: str) -> str:
    return re.sub(r':(\d+)"', lambda match: f':{match[1]:0>12}"', line[line.index('"location"') :], count=1) + line


def read_rejects(path: str) -> Iterator[Row]:
    with storage.reading(path) as file:
        rest = b""
        while content := file.read(1 << 20):
            *lines, rest = (rest + content).split(b"\n")
            yield from map(json.loads, lines)


def listed_at(workspace: Workspace) -> str:
    """Where the rejects of an unfinished run are."""
    return f"{workspace.staging}/{REJECTS}"


def no_examples(job: Job) -> TpuprepError:
    inputs = ", ".join(job.split_rules.input_paths) or "The input"
    return TpuprepError(f"{inputs} is empty: it holds no examples for {job.name}. Check the path and the layout.")


def check_survey(job: Job, survey: Survey, workspace: Workspace) -> None:
    """What is known before any shard is written."""
    splits, subsets = accounts(survey.counts), sorted(survey.census.subsets)
    if subsets:
        for name in job.split_rules.wanted:
            if not any(is_asked_for(name, subset) for subset in subsets):
                raise TpuprepError(
                    f"--splits asks for {name}, and the corpus has no such split.{suggest(name, subsets)} "
                    f"It has: {', '.join(subsets)}."
                )
    if misfits := survey.counts.misfits:
        location, split, detail = max(misfits, key=lambda key: (misfits[key], key))
        count = sum(account.rejected.get(MISFIT, 0) for account in splits.values())
        remedy = "raise the limit where the model allows it" if job.model else "raise the limit"
        remedy = job.earlier.way_out if job.earlier else remedy
        raise TpuprepError(
            f"{location} ({split}) does not fit: {detail}. That is the longest of {counted(count, 'such example')}. "
            f"Evaluation sets stay whole: {remedy}, or pass --filter-eval to "
            f"{'cut' if job.split_rules.cuts_overlong else 'drop'} them, which changes scores."
        )
    if not job.changed:
        check(job, splits, listed_at(workspace))
    elif job.change in ("append", "update") and not (survey.census.rows or splits):
        raise no_examples(job)


def losses(job: Job, split: str, account: Account) -> dict[str, int]:
    """The rejects that the user has not asked for."""
    asked = {*job.filters, *(_REASONS_OF_FILTER_EVAL if job.split_rules.filter_eval and split != TRAIN else ())}
    return {reason: count for reason, count in account.rejected.items() if reason not in asked}


def _stop(cause: str, split: str, remedy: str, reasons: Mapping[str, int], listed: str) -> TpuprepError:
    of_split = (row for row in read_rejects(listed) if row["split"] == split and row["reason"] in reasons)
    shown = [f"  {row['location']}: {row['detail']}" for _, row in zip(range(_SHOWN), of_split, strict=False)]
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
    return TpuprepError(f"{cause} ({counts}):", *shown, f"All are listed in {listed}. {remedy}")


def check_losses(job: Job, splits: Mapping[str, Account], listed: str) -> None:
    """`listed` is the file that has all the rejects so far."""
    lost = {name: sum(losses(job, name, account).values()) for name, account in splits.items()}
    rates = {name: count / (count + splits[name].inputs) for name, count in lost.items() if count}
    for name in (name for name, rate in rates.items() if rate > job.split_rules.max_reject_rate):
        cause = (
            f"{name} loses {lost[name]:,} of {counted(lost[name] + splits[name].inputs, 'input')}, "
            f"which is {rates[name]:.1%}"
        )
        remedy = f"Mend them, or accept the loss with --max-reject-rate {math.ceil(max(rates.values()) * 100) / 100:g}."
        if name in _required(job, splits) and not splits[name].inputs:
            remedy = "Mend them: no --max-reject-rate lets this split be empty."
        raise _stop(cause, name, remedy + _of_long_clips(job, splits[name]), losses(job, name, splits[name]), listed)


def _of_long_clips(job: Job, account: Account) -> str:
    if job.name != "asr" or not account.rejected.get("too_long"):
        return ""
    return " Long recordings are cut first, with their text, by `tpuprep segment --align-with MODEL`."


def check(job: Job, splits: Mapping[str, Account], listed: str) -> None:
    """The losses, and that no split is empty."""
    if not splits:
        raise no_examples(job)
    check_losses(job, splits, listed)
    remedy = "Mend them, or loosen the filters."
    for name in _required(job, splits):
        if name in splits and not splits[name].examples:
            remedy += _of_long_clips(job, splits[name])
            raise _stop(f"Nothing is left of {name}", name, remedy, splits[name].rejected, listed)
        if name not in splits:
            raise TpuprepError(f"The split {name} is empty. {_remedy_for_empty(job, name, splits)}")
    if not any(account.examples for account in splits.values()):
        name = next(iter(splits))
        raise _stop("No example is left", name, remedy, splits[name].rejected, listed)


def _required(job: Job, splits: Mapping[str, Account]) -> list[str]:
    """The splits that must have examples."""
    rules = job.split_rules
    present = [name for name in splits if name == TRAIN or rules.wanted or len(splits) == 1]
    return [*rules.holdout, *rules.named, *present, *([TRAIN] if rules.holdout or job.needs_train else [])]


def _remedy_for_empty(job: Job, name: str, splits: Mapping[str, Account]) -> str:
    holdout = job.split_rules.holdout
    has_no_other_split = holdout and (name in holdout or name == TRAIN) and splits.keys() <= {TRAIN, *holdout}
    if has_no_other_split or (name in holdout and TRAIN in splits):
        return (
            "There are too few speakers, recordings or sentences for that --holdout: change its share, or the --seed. "
            "Recordings of one name, such as a/audio.wav and b/audio.wav, count as one unless their speakers differ."
        )
    if name == TRAIN or name in holdout:
        return (
            f"The input has {', '.join(list(splits)[:8])}, and vocabularies, statistics and --holdout come from train. "
            "Give the training data its own --input, pass --split-column none if those are no splits, "
            "or use --reuse-transform."
        )
    return "Check the path of its --input."
