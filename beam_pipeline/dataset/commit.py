"""Planning the commit, by which the build replaces any dataset that is there, or changes it. `moves.py` does that."""

import json
from collections.abc import Mapping
from typing import Any

from beam_pipeline.dataset import catalog, changes, rejects, staging
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.describe import accounts_of, describe
from beam_pipeline.dataset.findings import write_findings
from beam_pipeline.dataset.moves import CommitPlan, finish_commit, is_interrupted
from beam_pipeline.dataset.older import figures
from beam_pipeline.dataset.output import checksum, file_entry, listed_files
from beam_pipeline.dataset.report.page import render
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.warnings import warnings_for
from beam_pipeline.dataset.written import Written
from beam_pipeline.files import storage
from beam_pipeline.files.manifests import read_manifest
from tpuprep.errors import TpuprepError
from tpuprep.manifest import FINDINGS, NOISE, REJECTS, REPORT, STAGING, Manifest, offsets_path
from tpuprep.manifest_types import File

_REWRITTEN = (REJECTS, FINDINGS, REPORT)  # A change replaces these under their names. Its other files have new ones.


def plan_commit(graph: Mapping[str, Any], written: Written, build: Build) -> None:
    """Saves the plan, unless an earlier attempt has, or has put the build into place, or nothing would change."""
    job, workspace, output = build.job, build.workspace, build.workspace.output
    if is_interrupted(output) or not storage.stat(build.graph_record):
        return
    survey, listed = Survey.load(workspace), rejects.listed_at(workspace)
    files = [shard.receipt.rejects for shard in written.shards if shard.receipt.rejects]
    rejects.gather(survey.rejects + files, listed, workspace)
    manifest, sources = describe(build, graph, survey.whole, written)
    if not job.changed:
        rejects.check(job, accounts_of(survey.whole, written), listed)
        manifest["files"] = [*graph["files"], *manifest["files"]]
        sources |= {file["path"]: f"{build.folder}/{file['path']}" for file in graph["files"]}
    elif (
        job.change not in ("subset", "score")
        and not written.new_examples()
        and is_as_before(job.changed, survey, listed)
    ):
        return
    else:
        manifest = _changed(job.changed, manifest, survey, written, build)

    pieces = [*survey.left_out, *(shard.left_out for shard in written.shards if shard.left_out)]
    left_out = catalog.write_left_out(pieces, job, build.folder)
    sources |= {file["path"]: f"{build.folder}/{file['path']}" for file in left_out}
    manifest["files"] += left_out
    manifest["warnings"] = warnings_for(build, manifest, survey, written)
    if job.change == "subset":
        sources |= _copied([file for file in manifest["files"] if file["path"] not in sources], build)
    storage.copy(listed, f"{build.folder}/{REJECTS}")
    _save_plan(manifest, _with_report(manifest, sources, graph, survey, written, build), sources, build)


def is_as_before(old: Manifest, survey: Survey, listed: str | None) -> bool:
    """Whether a change that adds no record changes nothing at all. `listed` has the rejects, if there are any."""
    before = next(file for file in old["files"] if file["path"] == REJECTS)
    has_same_rejects = checksum(listed) == before["crc32c"] if listed else not before["bytes"]
    return has_same_rejects and not changes.touches_catalog(survey.changes)


def end_commit(build: Build) -> None:
    """Does whatever is left of the plan, and clears the staging folder."""
    output, before = build.workspace.output, build.job.changed
    if not finish_commit(output):
        staging.clear_all(output)
    _check_undisturbed(output, build.fingerprint, before and before["fingerprint"])


def _check_undisturbed(output: str, *fingerprints: Any) -> None:
    if (read_manifest(output) or {}).get("fingerprint", "") not in fingerprints:
        raise TpuprepError(f"Another run has changed {output} under this one. Let it end, and repeat the command.")


def _changed(old: Manifest, described: Manifest, survey: Survey, written: Written, build: Build) -> Manifest:
    """The old manifest with the new shards and figures, once the change is known to be sound."""
    job = build.job
    assert job.earlier is not None
    directory = job.earlier.directory
    _check_undisturbed(directory, old["fingerprint"])
    if job.change in ("append", "update") and described["features"] != old["features"]:
        raise TpuprepError(f"This run's records would not match those in {directory}. Make it again with --overwrite.")
    if "findings" not in old and storage.stat(f"{directory}/{FINDINGS}"):
        raise TpuprepError(f"{directory}/{FINDINGS} is not tpuprep's, and an append would replace it. Move it away.")

    new = {name: written.total(name, only_new=True) for name in described["splits"]}
    manifest: Manifest = old | changes.with_entry(
        old, job, described["settings"], survey.changes, new, written.new_examples()
    )
    if (
        job.change != "score"
    ):  # That leaves the records as they are, so checkpoints and the same command still know them.
        manifest["fingerprint"] = described["fingerprint"]
    manifest |= {"splits": described["splits"], "leaks": described["leaks"]}
    manifest |= {"catalog": described["catalog"]} if job.has_catalog else figures.joined(old, manifest)
    if job.change in ("append", "update"):
        manifest["unused"], gains = described["unused"], manifest["appends"][-1]["splits"]
        accounts = {
            name: rejects.Account(split["examples"], split["inputs"], gains[name]["rejected_by_reason"])
            for name, split in manifest["splits"].items()
        }
        rejects.check_losses(job, accounts, rejects.listed_at(build.workspace))
    manifest["files"] = [*_lasting_files(old, manifest, survey, build), *described["files"]]
    return manifest


def _lasting_files(old: Manifest, manifest: Manifest, survey: Survey, build: Build) -> list[File]:
    shards = [{shard["path"] for split in m["splits"].values() for shard in split["shards"]} for m in (old, manifest)]
    gone = {file["path"] for file in catalog.catalog_files(old)}
    gone |= set(map(offsets_path, shards[0] if build.job.change == "subset" else shards[0] - shards[1]))
    if build.job.change == "remove" and survey.changes.removes_noise:
        gone |= {file["path"] for file in old["files"] if storage.parent_of(file["path"]) == NOISE}
    # The last three are listed in the staging folder while a commit is ending.
    staged = {file["path"] for file in old["files"] if file["path"].startswith(f"{STAGING}/")}
    gone |= {*_REWRITTEN, *staged}
    return [file for file in old["files"] if file["path"] not in gone]


def _copied(files: list[File], build: Build) -> dict[str, str]:
    """Copies files of the dataset that a subset is taken from into the build."""
    assert build.job.earlier is not None
    source, copies = (
        build.job.earlier.directory,
        {file["path"]: f"{build.folder}/copies/{file['path']}" for file in files},
    )
    storage.each(lambda path: storage.copy(f"{source}/{path}", copies[path]), copies, storage.is_remote(build.folder))
    return copies


def _with_report(
    manifest: Manifest,
    sources: Mapping[str, str],
    graph: Mapping[str, Any],
    survey: Survey,
    written: Written,
    build: Build,
) -> list[File]:
    """Writes the findings and the report into the build, and gives their entries and that of the rejects."""
    manifest["findings"] = write_findings(build, manifest, written.listed, survey.whole, written.total())
    if leaked := manifest["findings"].get("leaked_audio"):  # These include the very same file in two splits.
        manifest["leaks"]["clips"] = max(manifest["leaks"].get("clips", 0), sum(leaked["splits"].values()))
    storage.write(f"{build.folder}/{REPORT}", render(manifest, sources, build, graph, written.listed).encode())
    return [file_entry(build.folder, name) for name in _REWRITTEN]


def _save_plan(manifest: Manifest, rewritten: list[File], sources: Mapping[str, str], build: Build) -> None:
    output, others = build.workspace.output, manifest["files"]
    moves = {path: source.removeprefix(f"{output}/") for path, source in sources.items()}
    staged = {file["path"]: f"{build.folder.removeprefix(f'{output}/')}/{file['path']}" for file in rewritten}
    final: Manifest = manifest | {"files": [*others, *rewritten]}
    owned = {file["path"] for file in listed_files(old)} if (old := read_manifest(output)) else set()
    outdated = sorted(owned - {file["path"] for file in listed_files(final)})
    if build.job.change in (None, "subset"):
        CommitPlan(output, _as_text(final), moves | staged, outdated).save(owned)
        return
    # While those three files are replaced, the new dataset is whole with their copies in the build.
    interim: Manifest = manifest | {"files": [*others, *(file | {"path": staged[file["path"]]} for file in rewritten)]}
    CommitPlan(output, _as_text(final), moves, outdated, staged, _as_text(interim)).save(())


def _as_text(manifest: Manifest) -> str:
    return json.dumps(manifest, indent=1) + "\n"
