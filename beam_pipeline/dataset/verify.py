"""`tpuprep verify`: whether a dataset is all that its manifest says."""

import tensorflow as tf

from beam_pipeline.dataset.output import damage, listed_files
from beam_pipeline.dataset.tfrecords import read_records
from beam_pipeline.files import storage
from beam_pipeline.files.ahead import batched
from beam_pipeline.files.manifests import read_graph, require_manifest
from tpuprep.errors import TpuprepError
from tpuprep.manifest import MANIFEST, REJECTS, Manifest, known_fault
from tpuprep.manifest_types import File
from tpuprep.reading.record_file import DAMAGE
from tpuprep.reading.tf_parsing import feature_spec


def problems(directory: str) -> list[str]:
    """Everything that is wrong, each with its file."""
    manifest = require_manifest(directory)

    def check(file: File) -> str | None:
        return (
            damage(directory, file, thorough=True)
            or ("examples" in file and _bad_records(directory, manifest, file))
            or None
        )

    found = list(filter(None, storage.each(check, listed_files(manifest), storage.is_remote(directory))))
    for name, split in manifest["splits"].items():
        if (held := sum(shard["examples"] for shard in split["shards"])) != split["examples"]:
            found.append(f"{directory}/{MANIFEST} gives {name} {split['examples']:,} examples, and its shards {held:,}")
    if found := [*found, *filter(None, [known_fault(manifest, directory)])]:
        return found
    rejected = sum(split["rejected"] for split in manifest["splits"].values())
    # It lies in the staging folder if a change was killed at its very end.
    listed = next((file["path"] for file in manifest["files"] if storage.name_of(file["path"]) == REJECTS), REJECTS)
    with storage.reading(f"{directory}/{listed}") as file:
        lines = sum(content.count(b"\n") for content in iter(lambda: file.read(1 << 22), b""))
    if lines != rejected:
        found.append(f"{directory}/{REJECTS} has {lines:,} lines, and {MANIFEST} counts {rejected:,} rejects")
    try:
        read_graph(directory, manifest["graph"])
    except TpuprepError as error:
        found.append(str(error).partition(" Check it with")[0])
    return found


def _bad_records(directory: str, manifest: Manifest, shard: File) -> str | None:
    path, count = f"{directory}/{shard['path']}", 0
    spec = feature_spec(manifest, shard["bucket"])
    size = max(min(8_000_000 * shard["examples"] // max(shard["bytes"], 1), 256), 1)
    try:
        for records in batched(read_records(path, manifest["settings"]["compression"]), size):
            tf.io.parse_example(records, spec)
            count += len(records)
    except tf.errors.InvalidArgumentError as error:
        return f"{path} has a record that does not match the schema: {error.message.rpartition('}} ')[2]}"
    except DAMAGE as error:
        return f"{path} is not a whole TFRecord file ({error})"
    return None if count == shard["examples"] else f"{path} has {count:,} records instead of {shard['examples']:,}"
