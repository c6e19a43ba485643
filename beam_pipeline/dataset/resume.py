"""What a run makes of what is already in its output: a finished dataset, or the build of one that was stopped."""

import dataclasses
from collections.abc import Iterator

import tpuprep
from beam_pipeline.dataset import staging
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.output import damage, listed_files
from beam_pipeline.dataset.retries import mended_input
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.files import storage
from tpuprep.manifest import REJECTS, Manifest


def why_outdated(old: Manifest, build: Build, survey: Survey, overwrite: bool) -> str | None:
    """Why the dataset that is there is not the one asked for, if it is not."""
    output = build.workspace.output
    if old.get("fingerprint") != build.fingerprint:
        return f"{output} holds a dataset of this input as it was before, and the input has changed"
    if overwrite and made_by(old) != tpuprep.__version__:
        return f"{output} was made by tpuprep {made_by(old)}"
    remote = storage.is_remote(output)
    faults = storage.each(lambda file: damage(output, file, overwrite and not remote), listed_files(old), remote)
    if fault := next(filter(None, faults), None):
        return fault
    location = mended_input(build, survey, [f"{output}/{REJECTS}"])
    return location and f"{output} lacks {location}, which could not be read then and can be now"


def made_by(manifest: Manifest) -> str:
    return manifest.get("versions", {}).get("tpuprep", "of an unknown version")


def past_mended_rejects(build: Build, survey: Survey) -> Build:
    """The build or, if an earlier attempt at it has rejected an input that can be read now, the next attempt.

    Nothing of the earlier one can be kept, since its statistics lack that input too.
    """
    attempts = {storage.name_of(path) for path in staging.ours_in(build.workspace.output, "builds")}
    later = [int(number) for name in attempts if (number := name.partition(f"{build.fingerprint}-")[2])]
    build = dataclasses.replace(build, attempt=max(later, default=0))
    files = [path for path in storage.names_below(f"{build.folder}/shards") if path.endswith(".rejects")]
    return dataclasses.replace(build, attempt=build.attempt + 1) if mended_input(build, survey, files) else build


def remove_stale(build: Build) -> Iterator[str]:
    """Frees the disk of what stopped runs have left and this one cannot use, and says what it has found."""
    for folder in staging.ours_in(build.workspace.output, "builds"):
        if folder != build.folder:
            yield "The input or the settings have changed since the unfinished run, so this one starts afresh."
            storage.remove_tree(folder)
    for path in list(storage.names_below(f"{build.folder}/shards")):
        if path.endswith(".partial"):
            storage.remove(path)
    if finished := [name for name in storage.children(f"{build.folder}/receipts")[1] if name.endswith(".json")]:
        yield f"Resuming, with {len(finished):,} finished shards."
