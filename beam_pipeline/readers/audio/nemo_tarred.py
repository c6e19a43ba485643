"""NeMo's tarred sets: a manifest whose rows name the members of audio_0.tar, audio_1.tar and so on."""

import functools
import re

from beam_pipeline.files import storage, tars
from beam_pipeline.readers.audio.paths import Resolver
from beam_pipeline.readers.audio.table import AudioTable
from beam_pipeline.readers.base import Input, rejected
from beam_pipeline.readers.splits import FolderSplits
from beam_pipeline.readers.tables import columns
from beam_pipeline.readers.tables.base import Table
from beam_pipeline.rows.table import Row
from tpuprep.errors import TpuprepError

_MANIFEST = "tarred_audio_manifest.json"
# When a set is added to, NeMo writes the next version, which has all the rows of the one before.
_VERSIONED = re.compile(r"tarred_audio_manifest(?:_version_(\d+))?\.json")
_SHARD, _CUT_FROM = "shard_id", "source_audio_offset"


class NemoTarred(AudioTable):
    name = "nemo-tarred"

    def __init__(self, input: Input) -> None:
        self._shards: dict[str, storage.Entry] = {}
        super().__init__(input)

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return any(_VERSIONED.fullmatch(storage.name_of(path)) for path in input.files(_VERSIONED.fullmatch, 2))

    def files(self) -> dict[str, str | None]:
        if not (paths := list(self.input.files(_VERSIONED.fullmatch))):
            raise TpuprepError(f"{self.input.path} has no {_MANIFEST}. Give the manifest, or the folder that holds it.")
        splits = FolderSplits(self.input.tree)
        latest = {storage.parent_of(path): path for path in sorted(paths, key=_version)}
        return {path: splits.of(folder) for folder, path in latest.items()}

    def choose_columns(self, table: Table, given: dict[str, int]) -> dict[str, int]:
        table.look_for_columns(lambda name: name in (_SHARD, _CUT_FROM))
        places = {name: found[0] for name in (_SHARD, _CUT_FROM) if (found := columns.find(table, name))}
        if _SHARD not in places:
            raise TpuprepError(f"{table.path} has no {_SHARD}. Give the manifest that NeMo wrote beside the tars.")
        folder = self.resolver(table, 0).base
        self._shards |= {entry.path: entry for entry in storage.walk(folder, deep=False)}
        return super().choose_columns(table, given | places)

    def resolver(self, table: Table, column: int) -> Resolver:
        return Resolver(self.input.options.audio_root or storage.parent_of(table.path))

    def uses(self, path: str) -> bool:
        return super().uses(path) or bool(
            re.search(rf"/(audio_\d+\.tar|sharded_manifests/[^/]+|{_VERSIONED.pattern})$", path)
        )

    def finish(self, row: Row, cells: Row, path: str) -> Row:
        if row.get("reason"):
            return row
        shard = f"{self.input.options.audio_root or storage.parent_of(path)}/audio_{cells[_SHARD]}.tar"
        if (entry := self._shards.get(shard)) is None:
            return rejected(row, "missing", f"{shard} does not exist")
        # A later segment of x.wav is called x-sub1.wav, and transcoding may have changed the member's suffix.
        stem, members = cells["audio"].strip().rpartition(".")[0], _by_stem(entry)
        if not (place := members.get(stem) or members.get(re.sub(r"-sub\d+$", "", stem))):
            return rejected(row, "missing", f"{shard} has no {cells['audio']}")
        return row | {"audio": place} | ({} if cells.get(_CUT_FROM) is None else {"start": None, "duration": None})


def _version(path: str) -> int:
    return int(match[1] or 0) if (match := _VERSIONED.fullmatch(storage.name_of(path))) else 0


@functools.lru_cache(maxsize=64)
def _by_stem(shard: storage.Entry) -> dict[str, str]:
    """The path of each member's slice, by the member's name without its suffix."""
    found = {}
    for member in tars.members(shard.path):
        if member.place is None:
            raise TpuprepError(f"{shard.path} is compressed, so its clips cannot be found by name. Decompress it.")
        found[member.name.rpartition(".")[0]] = member.place.path
    return found
