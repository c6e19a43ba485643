"""A whole run: unpack, index, then analyse, write and commit, on whichever runner."""

import functools
import uuid
from collections.abc import Iterator, Sequence

import apache_beam as beam

from beam_pipeline import archives, plan, storage
from beam_pipeline.build import Build, settings_digest
from beam_pipeline.composites import write_dataset
from beam_pipeline.jobs.base import Job
from beam_pipeline.output import damage, existing_dataset, listed_files, locked, read_manifest
from beam_pipeline.rows import under
from beam_pipeline.runners import Watcher, choose_runner
from beam_pipeline.runners.base import Runner
from beam_pipeline.settings import Settings
from beam_pipeline.stages.commit import finish_commit
from beam_pipeline.stages.index import index
from beam_pipeline.stages.read import read_corpus
from beam_pipeline.stages.steps import step
from beam_pipeline.survey import Survey
from beam_pipeline.workspace import Workspace
from tpuprep.errors import TpuprepError, UsageError
from tpuprep.manifest import Manifest


def run(settings: Settings, beam_args: Sequence[str] = ()) -> Manifest | None:
    """Makes the dataset, and returns its parsed `dataset.json`.

    `beam_args` are Beam's own flags, such as ["--runner", "DataflowRunner", ...].
    With `wait=False` on Dataflow it returns None, once the last job is submitted.
    """
    return watched_run(settings, beam_args, Watcher())


def watched_run(settings: Settings, beam_args: Sequence[str], watcher: Watcher, fork: bool = False) -> Manifest | None:
    """`fork` is for a process that is ours alone, and in which TensorFlow has not yet run anything."""
    if not (settings.input and settings.output):
        raise UsageError("A run needs --input and --output. Give both.")
    settings = plan.with_absolute_paths(settings)
    with choose_runner(settings, beam_args, watcher, fork) as runner:
        job = plan.make_job(settings)
        plan.check_paths(job.settings)
        with locked(settings.output):
            workspace = Workspace(settings.output, uuid.uuid4().hex[:12], runner.progress_file)
            try:
                return _run(job, workspace, runner, watcher)
            except TpuprepError as error:
                runner.clean_up(workspace)
                raise type(error)(workspace.shown(str(error))) from None


def _run(job: Job, workspace: Workspace, runner: Runner, watcher: Watcher) -> Manifest | None:
    output = workspace.output
    interrupted = finish_commit(output)
    old = existing_dataset(output)
    if old and not job.settings.overwrite and old.get("settings_digest") != settings_digest(job):
        raise TpuprepError(f"{output} holds a dataset with other settings. Pass --overwrite, or use another --output.")
    runner.clean_up(workspace)

    unpacked = plan.unpack(job.settings, workspace, functools.partial(_unpack_on, runner, workspace))
    readers = plan.open_readers(job, unpacked)
    for reader in readers:
        runner.check_reachable(reader.sample_files())
        watcher.say(f"{workspace.shown(reader.source.path)}: {workspace.shown(reader.describe())}")
    tags = [reader.source.tag for reader in readers]
    runner.run("index", workspace, lambda p: index(read_corpus(p, job, readers, workspace), job, tags, workspace))

    survey = Survey.load(workspace)
    build = Build.begin(job, workspace, survey)
    if old and _is_current(old, build):
        storage.remove_tree(workspace.staging)
        done = "The interrupted commit is finished" if interrupted else "Nothing has changed"
        watcher.say(f"{done}: {output} already holds this dataset, up to date.")
        return old
    if runner.is_local and not storage.is_remote(output):
        _remove_stale(build, watcher)

    rows = sum(under(survey.tally, "rows").values())
    temporary = runner.transform_folder(workspace)
    if not runner.run("write", workspace, lambda p: write_dataset(p, build, temporary), rows, last=True):
        return None
    return read_manifest(output)


def _unpack_on(runner: Runner, workspace: Workspace, packed: list[tuple[storage.Entry, str]]) -> None:
    runner.run("unpack", workspace, lambda p: p | beam.Create(packed) | step("Unpack", _unpack, workspace))


def _unpack(item: tuple[storage.Entry, str], workspace: Workspace) -> Iterator[str]:
    archive, folder = item
    try:
        archives.unpack(storage.Entry(*archive), folder, lambda count: workspace.report("unpacked", count))
    except TpuprepError:
        storage.remove_tree(folder)
        raise
    yield folder


def _is_current(old: Manifest, build: Build) -> bool:
    """Whether the dataset that is there is the one asked for. Without `--overwrite`, it has to be."""
    output, overwrite = build.workspace.output, build.job.settings.overwrite
    if old.get("fingerprint") != build.fingerprint:
        cause = f"{output} holds a dataset of this input as it was before, and the input has changed"
    else:
        remote = storage.is_remote(output)
        found = storage.each(lambda file: damage(output, file, overwrite and not remote), listed_files(old), remote)
        if not (cause := next(filter(None, found), "")):
            return True
    if not overwrite:
        raise TpuprepError(f"{cause}. Pass --overwrite to make the dataset again.")
    return False


def _remove_stale(build: Build, watcher: Watcher) -> None:
    """Frees the disk of what killed runs left and this one cannot use."""
    builds = storage.parent_of(build.folder)
    for name in storage.children(builds)[0]:
        if f"{builds}/{name}" != build.folder:
            watcher.say("The input or the settings have changed since the unfinished run, so this one starts afresh.")
            storage.remove_tree(f"{builds}/{name}")
    for entry in storage.walk(f"{build.folder}/shards"):
        if entry.path.endswith(".partial"):
            storage.remove(entry.path)
    if finished := [name for name in storage.children(f"{build.folder}/receipts")[1] if name.endswith(".json")]:
        watcher.say(f"Resuming, with {len(finished):,} finished shards.")
