"""What is said of a change to a dataset: its plan, why it may be refused, and its entry in `dataset.json`."""

import collections
import math
from collections.abc import Iterator, Mapping
from typing import Any

import tpuprep
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.jobs.batches import IN_THE_GRAPH, batches_of
from beam_pipeline.jobs.job import Job
from beam_pipeline.rows.counts import ShardCounts, within
from beam_pipeline.rows.fates import Changes, Fate
from tpuprep.errors import counted
from tpuprep.manifest import Manifest

_KNOWN = (Fate.KNOWN, Fate.REWORDED, Fate.MOVED)
_WARNINGS = {
    Fate.REWORDED: "The dataset holds the sound of {} with another text or label: --update would correct that.",
    Fate.MOVED: "The dataset holds {} in another split, where an append moves nothing: --update would.",
    Fate.RENAMED: "An older example has the id of {} and other content. If the new one replaces it, use --update.",
}


def touches_catalog(changes: Changes) -> bool:
    """Apart from the rejects, which `rejects.jsonl` shows."""
    return bool(changes.edited or changes.fates.counts[Fate.REFRESHED] or changes.forgotten_rejects)


def plan_of_update(survey: Survey) -> Iterator[str]:
    changes, fates = survey.changes, survey.changes.fates
    replaced, new = fates.counts[Fate.REPLACING], survey.counts.examples.total() - changes.tried_again
    if new or changes.edited:
        yield (
            f"The update adds {new - replaced:,}, replaces {replaced:,} and removes "
            f"{changes.gone.total() - replaced:,} of {counted(changes.held.total(), 'example')}."
        )
    for fate, verb in ((Fate.REPLACING, "Replaced"), (Fate.LOST, "No longer in the corpus")):
        if ids := fates.of(fate):
            yield f"  {verb}: {', '.join(ids)}{', ...' * (fates.counts[fate] > len(ids))}"


def plan_of_removal(changes: Changes) -> Iterator[str]:
    held = _by_split(changes.held)
    for split, count in sorted(changes.gone.items()):
        yield f"  {split}: {count:,} of {counted(held[split], 'example')}"
    if ids := changes.fates.of(Fate.REMOVED):
        yield f"  Their ids: {', '.join(ids)}{', ...' * (changes.gone.total() > len(ids))}"
    if changes.forgotten_rejects:
        yield f"  {counted(changes.forgotten_rejects, 'reject')}, selected too or a copy of what is"
    if prompts := changes.fates.counts[Fate.UNPROMPTED]:
        yield f"  The prompt of {counted(prompts, 'other window')}"


def refusal(job: Job, survey: Survey) -> str | None:
    """Why a change is not made: it would leave nothing, or it is an update that seems to have the wrong corpus."""
    if not job.changed or job.earlier is None:
        return None
    if job.change == "update" and job.split_rules.max_remove_rate < 1:
        for what, remedy, rate in _large_losses(job, job.changed, survey):
            return (
                f"The corpus lacks many of the dataset's examples, and --update would remove them: {what}. "
                f"Nothing has changed. {remedy}. If they are to go, pass --max-remove-rate {rate:g}."
            )
    if not survey.whole.examples:
        remedies = {"remove": "To be rid of them all, delete the folder.", "subset": "Loosen --where."}
        remedy = remedies.get(job.change or "", "Check the input and the filters.")
        return f"No example of {job.earlier.directory} would be left, so nothing is written. {remedy}"
    return None


def _large_losses(job: Job, old: Manifest, survey: Survey) -> Iterator[tuple[str, str, float]]:
    """Each with its remedy, and the rate that allows it."""
    held, lost, given = survey.changes.held, survey.changes.lost, set(job.settings["input"])
    for number, batch in batches_of(old).items():
        count, lost_count = (sum(n for key, n in counts.items() if key[1] == number) for counts in (held, lost))
        if 0 < lost_count == count < held.total() and not given & set(batch["input"]):
            yield f"all {count:,} that came from {', '.join(batch['input']) or 'a pipeline'}", "Give that input too", 1
    expected = {*survey.census.rows, *job.split_rules.holdout}
    for split, count in _by_split(held).items():
        if _by_split(lost)[split] == count < held.total() and split not in expected:
            yield f"all {count:,} of {split}", "Give that split's input too", 1
    if (rate := lost.total() / max(held.total(), 1)) > job.split_rules.max_remove_rate:
        what = f"{lost.total():,} of {held.total():,}, which is {rate:.0%}"
        yield what, "Give the whole corpus, or add to it with --append", math.ceil(rate * 100) / 100


def _by_split(counts: Mapping[tuple[str, int], int]) -> collections.Counter[str]:
    totals = collections.Counter[str]()
    for (split, _), count in counts.items():
        totals[split] += count
    return totals


def warnings(job: Job, changes: Changes) -> Iterator[str]:
    if job.change != "append":
        return
    for fate, sentence in _WARNINGS.items():
        for example in changes.fates.of(fate)[:1]:
            warning = sentence.format(f"{counted(changes.fates.counts[fate], 'input')} (such as {example})")
            yield warning if job.has_catalog else warning.replace("--update", "--overwrite")


def with_entry(
    old: Manifest, job: Job, settings: Mapping[str, Any], changes: Changes, new: Mapping[str, ShardCounts], records: int
) -> Manifest:
    """The lists of the dataset's changes, with this one. `new` counts what it has written to each split, as `records`.

    That of a removal does not say what was asked for, since the condition may name whom it has removed.
    """
    if job.change == "score":
        return {}
    entry: dict[str, Any] = {"tpuprep": tpuprep.__version__, "removed": dict(sorted(changes.gone.items()))}
    if job.change in ("remove", "subset"):
        return {"removals": [*old.get("removals", ()), entry | {"subset": job.change == "subset"}]}
    differing = {name: value for name, value in settings.items() if value != old["settings"].get(name)}
    entry |= {
        "update": job.change == "update",
        "settings": {name: value for name, value in differing.items() if name not in IN_THE_GRAPH},
        "command": list(job.command),
        "records": records,
        "held": sum(changes.fates.counts[fate] for fate in _KNOWN),
        "splits": {name: _gains(name, counts, changes) for name, counts in new.items()},
    }
    return {"appends": [*old.get("appends", ()), entry]}


def _gains(split: str, counts: ShardCounts, changes: Changes) -> dict[str, Any]:
    rejected = collections.Counter(within(changes.rejected, split)) + counts.rejected_anew
    tokens = dict(sorted((+counts.tokens.all).items()))
    rates = {side: round(counts.tokens.unknown[side] / count, 6) for side, count in tokens.items()}
    gains = {"inputs": counts.inputs, "rejected_by_reason": dict(sorted(rejected.items()))}
    return gains | ({"tokens": tokens, "unknown_rate": rates} if tokens else {})


def outcome(old: Manifest, new: Manifest, job: Job, changes: Changes) -> Iterator[str]:
    """What an append or an update has done."""
    if new["fingerprint"] == old["fingerprint"]:
        yield "Nothing has changed: the dataset already holds every usable input."
        yield from (f"Warning: {warning}" for warning in warnings(job, changes))
        return
    entry = new["appends"][-1]
    has_news = entry["records"] or any(split["rejected_by_reason"] for split in entry["splits"].values())
    if not (has_news or entry["removed"]):
        yield "Nothing has changed in the records. The catalog and the rejects now follow the corpus."
        return
    added = counted(sum(split["inputs"] for split in entry["splits"].values()), "input")
    if entry["records"] and added == counted(0, "input"):  # They are further windows of clips that have grown.
        added = counted(entry["records"], "window")
    if entry["update"]:
        yield f"Wrote {added}, and took {counted(sum(entry['removed'].values()), 'example')} out."
    else:
        yield f"Added {added}; the dataset held {entry['held']:,} of those given already."
    for name, split in entry["splits"].items():
        parts = [f"{split['inputs']:,} added"]
        parts += [f"{count:,} rejected as {reason}" for reason, count in split["rejected_by_reason"].items()]
        for side, tokens in split.get("tokens", {}).items():
            parts.append(f"{round(tokens * split['unknown_rate'][side]):,} of {tokens:,} {side} tokens unknown")
        if split["inputs"] or split["rejected_by_reason"]:
            yield f"  {name}: {', '.join(parts)}"


def kept_out(changes: Changes) -> Iterator[str]:
    """The inputs of the corpus that were not judged again."""
    if count := changes.fates.counts[Fate.REMOVED_BEFORE]:
        yield f"Left out: {counted(count, 'input')} that `tpuprep remove` or `subset` took out of this dataset."
    if count := changes.fates.counts[Fate.DROPPED_BEFORE]:
        yield f"Left out: {counted(count, 'input')} that a filter has dropped before. --update would judge those again."
