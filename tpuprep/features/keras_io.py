"""Batches as the (inputs, target, sample weight) that `model.fit` takes."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from tpuprep.errors import UsageError, suggest
from tpuprep.features.conventions import conventions
from tpuprep.features.derived import one_hot_sources
from tpuprep.features.ops import Features
from tpuprep.manifest import Manifest, is_decoder

Names = str | Sequence[str]


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def chosen(manifest: Manifest, inputs: Names | None, target: Names | None, one_hot: bool | None) -> tuple[Names, Names]:
    """The names of the inputs and of the target: the user's, or those of the job's usual model."""
    usual, one_hots = conventions(manifest), one_hot_sources(manifest)
    default_target = usual.model_target
    if default_target and one_hot and not is_decoder(manifest):
        default_target = next(iter(one_hots), default_target)
    inputs, target = inputs or usual.model_inputs, target or default_target
    if inputs is None or target is None:
        names = [name for name in [*manifest["features"], *one_hots] if name != "id"]
        raise UsageError(f"This dataset needs inputs= and target=. It has: {', '.join(dict.fromkeys(names))}.")
    return inputs, target


def host_share(options: dict[str, Any]) -> dict[str, int]:
    """The `host_index` and `host_count` of this process, where Keras on JAX or PyTorch runs on several.

    Keras would divide each host's batches again and so drop most of them, unless its own sharding is turned off.
    """
    if not (keras := sys.modules.get("keras")):
        return {}
    host, hosts = _this_process(keras.backend.backend())
    if hosts == 1:
        return {}
    if (distribution := keras.distribution.distribution()) is None:
        # PyTorch's own DistributedDataParallel needs no distribution of Keras's.
        if options.get("host_count", 1) > 1 and keras.backend.backend() == "jax":
            raise UsageError("Call keras.distribution.set_distribution before keras_dataset, which has to adjust it.")
        return {}
    if distribution.auto_shard_dataset:
        distribution.auto_shard_dataset = False
        warnings.warn(
            "Each host reads its own share of this dataset, so Keras's auto_shard_dataset is now off, for your other "
            "datasets too. Give the distribution auto_shard_dataset=False to say so yourself.",
            stacklevel=3,
        )
    # With a model that spans hosts, several of them take the same share.
    axis = distribution.device_mesh.axis_names.index(distribution.batch_dim_name)
    shares = min(distribution.device_mesh.shape[axis], hosts)
    return {"host_index": host * shares // hosts, "host_count": shares}


def _this_process(backend: str) -> tuple[int, int]:
    """Its number, and how many there are."""
    if backend == "jax":
        return sys.modules["jax"].process_index(), sys.modules["jax"].process_count()
    if backend != "torch":
        return 0, 1
    if (group := sys.modules["torch"].distributed).is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def select(batch: Features, names: Names, manifest: Manifest) -> Any:
    """One feature, or a dict of several. A keyword spectrogram gains the channel axis that Conv2D wants."""
    if not isinstance(names, str):
        return {name: select(batch, name, manifest) for name in names}
    if names not in batch:
        raise UsageError(f"There is no feature {names!r}.{suggest(names, batch)} There are: {', '.join(batch)}.")
    return batch[names][..., None] if names in conventions(manifest).with_channel_axis else batch[names]


def sample_weight(batch: Features, target: Names, manifest: Manifest) -> Any:
    """Zero on padding rows and, for a loss that is taken at each position, on padding positions."""
    if not isinstance(target, str):
        return {name: sample_weight(batch, name, manifest) for name in target}
    positions = conventions(manifest).position_weights(batch, target)
    return batch["weight"] if positions is None else batch["weight"][:, None] * positions
