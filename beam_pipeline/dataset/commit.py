"""Committing: the build replaces whatever dataset was there. Every step may be repeated after a crash."""

import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from beam_pipeline.dataset import rejects, staging
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.describe import accounts_of, describe
from beam_pipeline.dataset.output import file_entry, listed_files
from beam_pipeline.dataset.report import render
from beam_pipeline.dataset.shards import Receipt
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.files import storage
from beam_pipeline.files.manifests import read_manifest
from tpuprep.errors import TpuprepError
from tpuprep.manifest import MANIFEST, REJECTS, REPORT, STAGING


def commit(graph: Mapping[str, Any], receipts: Iterable[Receipt], build: Build) -> None:
    output = build.workspace.output
    # A second attempt finds the first one's plan, or finds that the build has gone into place.
    if not finish_commit(output) and storage.stat(build.graph_record):
        _plan(graph, sorted(receipts, key=lambda receipt: receipt.place), build)
        finish_commit(output)
    if (read_manifest(output) or {}).get("fingerprint") != build.fingerprint:
        raise TpuprepError(f"Another run has changed {output} under this one. Let it end, and repeat the command.")


def _plan(graph: Mapping[str, Any], receipts: Sequence[Receipt], build: Build) -> None:
    workspace, survey = build.workspace, Survey.load(build.workspace)
    output, listed = workspace.output, rejects.listed_at(workspace)
    rejects.gather(survey.rejects + [receipt.rejects for receipt in receipts if receipt.rejects], listed, workspace)
    rejects.check(build.job, accounts_of(survey.counts, receipts), listed)
    manifest, sources = describe(build, graph, survey.counts, receipts)

    storage.copy(listed, f"{build.folder}/{REJECTS}")
    storage.write(f"{build.folder}/{REPORT}", render(manifest, build.folder, sources).encode())
    manifest["files"] = [*graph["files"], file_entry(build.folder, REJECTS), file_entry(build.folder, REPORT)]
    moves = {
        file["path"]: f"{build.folder}/{sources.get(file['path'], file['path'])}" for file in listed_files(manifest)
    }

    old = read_manifest(output)
    owned = {file["path"] for file in listed_files(old)} if old else set()
    others = [f"{output}/{path}" for path in sorted(moves.keys() - owned)]
    found = storage.each(
        storage.stat if storage.is_remote(output) else os.path.lexists, others, storage.is_remote(output)
    )
    for path in (path for path, is_there in zip(others, found, strict=True) if is_there):
        raise _in_the_way(path)
    plan = {
        "manifest": json.dumps(manifest, indent=1) + "\n",
        "moves": {path: source.removeprefix(f"{output}/") for path, source in moves.items()},
        "remove": sorted(owned - moves.keys()),
    }
    _check_plan(output, plan)
    storage.write(_plan_path(output), json.dumps(plan).encode())


def _plan_path(output: str) -> str:
    return f"{output}/{STAGING}/{staging.COMMIT_PLAN}"


def _in_the_way(path: str) -> TpuprepError:
    return TpuprepError(f"{path} is in the way, and tpuprep did not write it. Move it, and repeat the command.")


def _check_plan(output: str, plan: Mapping[str, Any]) -> None:
    """Finds what would stop the plan halfway, while the old dataset is still whole."""
    if storage.is_remote(output):
        return
    for path in (f"{output}/{path}" for path in (*plan["moves"], *plan["remove"])):
        if os.path.isdir(path) and not os.path.islink(path):
            raise _in_the_way(path)
    check_folders(output, {storage.parent_of(path) for path in plan["moves"]})
    for folder in {storage.parent_of(f"{output}/{path}") for path in plan["remove"]}:
        _check_writable(folder)


def check_folders(output: str, folders: Collection[str]) -> None:
    """Stops unless files can be moved from the staging folder into each of these, which need not exist yet."""
    if storage.is_remote(output):
        return
    disk = os.stat(f"{output}/{STAGING}").st_dev
    ways = {
        "/".join([output, *folder.split("/")[:end]]).rstrip("/")
        for folder in folders
        for end in range(folder.count("/") + 2)
    }
    for path in filter(os.path.lexists, sorted(ways)):
        if not os.path.isdir(path):
            raise _in_the_way(path)
        if os.stat(path).st_dev != disk:
            raise TpuprepError(
                f"{path} lies on another disk than {output}/{STAGING}, so files cannot be moved into it. "
                "Make it an ordinary folder and repeat the command, or use another --output."
            )
        _check_writable(path)


def _check_writable(folder: str) -> None:
    if os.path.isdir(folder) and not os.access(folder, os.W_OK | os.X_OK):
        raise TpuprepError(f"{folder} cannot be written to. Give yourself the permission, and repeat the command.")


def is_interrupted(output: str) -> bool:
    """Whether a commit has been planned there, and not yet carried out to its end."""
    return storage.stat(_plan_path(output)) is not None


def finish_commit(output: str) -> bool:
    """Carries out the plan of a commit, if there is one."""
    if not is_interrupted(output):
        return False
    plan, remote = json.loads(storage.read(_plan_path(output))), storage.is_remote(output)
    _check_plan(output, plan)

    def move(path: str) -> None:
        try:
            storage.move(f"{output}/{plan['moves'][path]}", f"{output}/{path}")
        except FileNotFoundError:  # It was moved before the crash.
            if not storage.stat(f"{output}/{path}"):
                raise

    storage.remove(f"{output}/{MANIFEST}")
    storage.each(lambda path: storage.remove(f"{output}/{path}"), plan["remove"], remote)
    storage.each(move, plan["moves"], remote)
    for folder in sorted({storage.parent_of(path) for path in plan["remove"]} - {""}, reverse=True):
        storage.remove_if_empty(f"{output}/{folder}")
    storage.write(f"{output}/{STAGING}/{MANIFEST}", plan["manifest"].encode())
    storage.move(f"{output}/{STAGING}/{MANIFEST}", f"{output}/{MANIFEST}")
    staging.clear_all(output)
    return True
