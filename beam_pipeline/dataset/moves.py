"""Moving a finished build into place, by a saved plan. Every step may be repeated after a crash."""

import dataclasses
import itertools
import json
import os
from collections.abc import Collection, Mapping

from beam_pipeline.dataset import staging
from beam_pipeline.dataset.build import GRAPH_RECORD
from beam_pipeline.files import storage
from tpuprep.errors import TpuprepError
from tpuprep.manifest import MANIFEST, STAGING


@dataclasses.dataclass(frozen=True)
class CommitPlan:
    """It is carried out by `begin`, `move_files` and `publish`. Its paths are below `output`.

    Attributes:
        manifest: The text of the new `dataset.json`.
        moves: Where each file comes from.
        remove: The files of the old dataset that nothing replaces.
        copies: In a change, the files that are replaced, with their copies in the build.
        interim: In a change, the manifest that holds while those are replaced. It names the copies, since the rejects,
            the findings and the report keep their names and cannot be replaced in the same step as `dataset.json`.
    """

    output: str
    manifest: str
    moves: dict[str, str]
    remove: list[str]
    copies: dict[str, str] = dataclasses.field(default_factory=dict)
    interim: str | None = None

    @classmethod
    def load(cls, output: str) -> "CommitPlan | None":
        return cls(output, **json.loads(storage.read(_plan_path(output)))) if is_interrupted(output) else None

    def save(self, owned: Collection[str]) -> None:
        """`owned` are the files that may be replaced."""
        for folder in sorted({storage.parent_of(path) for path in self.moves}):
            for name in itertools.chain(*storage.children(f"{self.output}/{folder}".removesuffix("/"))):
                if (path := f"{folder}/{name}".removeprefix("/")) in self.moves and path not in owned:
                    raise _in_the_way(f"{self.output}/{path}")
        self._check()
        saved = {name: value for name, value in vars(self).items() if name != "output"}
        storage.write(_plan_path(self.output), json.dumps(saved).encode())

    def begin(self) -> None:
        """Takes away the dataset that is to be replaced."""
        self._check()
        if self.interim is None:
            storage.remove(f"{self.output}/{MANIFEST}")

    def publish(self) -> None:
        """Once `changes` are made. A dataset that is changed loses its old files only when nothing lists them."""
        if self.interim is not None:
            if not self._is_published():
                self._write_manifest(self.interim)
                for path, source in self.copies.items():
                    storage.copy(f"{self.output}/{source}", f"{self.output}/{path}")
                self._write_manifest(self.manifest)
            move_files(self.output, dict.fromkeys(self.remove))
        for folder in sorted({storage.parent_of(path) for path in self.remove} - {""}, reverse=True):
            storage.remove_if_empty(f"{self.output}/{folder}")
        if self.interim is None:
            self._write_manifest(self.manifest)

    def close(self) -> None:
        """Once it is published. The builds' records go first, so that no attempt finds its build without its plan."""
        for build in staging.ours_in(self.output, "builds"):
            storage.remove(f"{build}/{GRAPH_RECORD}")
        storage.remove(_plan_path(self.output))

    def _is_published(self) -> bool:
        path = f"{self.output}/{MANIFEST}"
        return storage.stat(path) is not None and storage.read(path) == self.manifest.encode()

    def _write_manifest(self, text: str) -> None:
        storage.write(f"{self.output}/{STAGING}/{MANIFEST}", text.encode())
        move_files(self.output, {MANIFEST: f"{STAGING}/{MANIFEST}"})

    def _check(self) -> None:
        """Finds what would stop the plan halfway, while the old dataset is still whole."""
        if storage.is_remote(self.output):
            return
        for path in (f"{self.output}/{path}" for path in (*self.moves, *self.remove)):
            if os.path.isdir(path) and not os.path.islink(path):
                raise _in_the_way(path)
        check_folders(self.output, {storage.parent_of(path) for path in self.moves})
        for folder in {storage.parent_of(f"{self.output}/{path}") for path in self.remove}:
            _check_writable(folder)

    @property
    def changes(self) -> dict[str, str | None]:
        """For `move_files`."""
        return {**dict.fromkeys(self.remove if self.interim is None else ()), **self.moves}


def move_files(output: str, changes: Mapping[str, str | None]) -> None:
    """Moves to each path the file that it names. A path that names none is removed."""

    def change(path: str) -> None:
        if changes[path] is None:
            return storage.remove(f"{output}/{path}")
        try:
            storage.move(f"{output}/{changes[path]}", f"{output}/{path}")
        except FileNotFoundError:  # It was moved before a crash, or by a request whose reply was lost.
            if not storage.stat(f"{output}/{path}"):
                raise

    storage.each(change, changes, storage.is_remote(output))


def is_interrupted(output: str) -> bool:
    """Whether a commit has been planned there, and not yet carried out to its end."""
    return storage.stat(_plan_path(output)) is not None


def finish_commit(output: str) -> bool:
    """Carries out the plan of a commit, if there is one."""
    if (plan := CommitPlan.load(output)) is None:
        return False
    plan.begin()
    move_files(output, plan.changes)
    plan.publish()
    staging.clear_all(output)
    return True


def _plan_path(output: str) -> str:
    return f"{output}/{STAGING}/{staging.COMMIT_PLAN}"


def _in_the_way(path: str) -> TpuprepError:
    return TpuprepError(f"{path} is in the way, and tpuprep did not write it. Move it, and repeat the command.")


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
