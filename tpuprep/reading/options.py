"""From the options of `PreparedData.dataset`, which describes them, to a `Request`."""

import dataclasses
import operator
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from tpuprep.augmentation import Augment, check_suits
from tpuprep.errors import UsageError, suggest
from tpuprep.features import forward_pass, whisper
from tpuprep.features.derived import chosen_one_hots
from tpuprep.manifest import TRAIN
from tpuprep.reading.request import BatchSize, Request, sizes_by_bucket
from tpuprep.reading.shards import Host, Origin, Shards, languages_in, split_shards
from tpuprep.reading.weights import Weights, unweighted
from tpuprep.specaugment import Policy, as_policy

Languages = str | Sequence[str] | None
_CALLER = 4  # The level of the user's call, for a warning.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    shuffle: bool | None = None
    repeat: bool | None = None
    drop_remainder: bool | None = None
    seed: int = 0
    start_step: int = 0
    spec_augment: str | Policy | None = None
    augment: Augment | None = None
    one_hot: bool | None = None
    bfloat16: bool = False
    strings: bool = False
    input_context: Any = None
    host_index: int = 0
    host_count: int = 1
    names: str | None = None
    timestamp_odds: float | None = None
    prompt_odds: float = 0.0
    languages: Languages = None
    weights: Mapping[str, float] | None = None
    temperature: float | None = None

    def request(self, origins: Sequence[Origin], mixing: Weights | None, split: str, batch_size: BatchSize) -> Request:
        """`mixing` has the weights of a mix's datasets."""
        manifest, training = origins[0].manifest, split == TRAIN
        forward_pass.check_names(self.names, manifest, self.one_hot, split)
        policy = None if self.spec_augment is None else as_policy(self.spec_augment)
        if policy and manifest["settings"].get("features") == "waveform":
            raise UsageError("spec_augment is for spectrograms, and this dataset holds samples. Leave it out.")
        if self.augment is not None:
            check_suits(self.augment, manifest)
        for name in ("spec_augment", "augment"):
            if getattr(self, name) is not None and not training:
                warnings.warn(f"{name} is for train only, and is not applied to {split}.", stacklevel=_CALLER - 1)
        repeat = training if self.repeat is None else self.repeat
        buckets = chosen_shards(origins, split, self.languages)
        weights = self._weights(buckets, mixing if training else None, repeat)
        host, replicas = self._host()
        return Request(
            origins=origins,
            split=split,
            pools=weights.pools(buckets) if weights else unweighted(buckets),
            batch_sizes=sizes_by_bucket(batch_size, manifest),
            shuffle=training if self.shuffle is None else self.shuffle,
            repeat=repeat,
            drop_remainder=training if self.drop_remainder is None else self.drop_remainder,
            seed=self.seed,
            start_step=self.start_step,
            host=host,
            replicas=replicas,
            one_hots=chosen_one_hots(manifest, self.one_hot),
            policy=policy if training else None,
            augment=self.augment if training else None,
            dtype="bfloat16" if self.bfloat16 else "float32",
            strings=self.strings,
            names=self.names,
            odds=whisper.checked_odds(manifest, self.timestamp_odds, self.prompt_odds),
        )

    def _host(self) -> tuple[Host, int]:
        """The host, and the number of replicas on all hosts."""
        host, context = Host(self.host_index, self.host_count), self.input_context
        if context is None:
            return host, host.of
        if host != Host():
            raise UsageError("Give input_context, or host_index and host_count, not both.")
        return Host(context.input_pipeline_id, context.num_input_pipelines), context.num_replicas_in_sync

    def _weights(self, buckets: list[Shards], mixing: Weights | None, repeat: bool) -> Weights | None:
        if self.weights is None and self.temperature is None:
            return mixing if repeat else None
        known = _known_languages(buckets, "weights and temperature are")
        if mixing:
            raise UsageError(
                "This mix has weights for its datasets, so it cannot have them for languages too. Give one."
            )
        if self.weights is not None and (not isinstance(self.weights, Mapping) or self.weights.keys() != set(known)):
            raise UsageError(f"weights is {self.weights!r}. Give a dict with one for each of: {', '.join(known)}.")
        weights = Weights(operator.attrgetter("language"), self.weights, self.temperature)
        if not repeat:
            warnings.warn("A single pass gives each example once, whatever the weights.", stacklevel=_CALLER)
        return weights if repeat else None


def chosen_shards(origins: Sequence[Origin], split: str, languages: Languages) -> list[Shards]:
    """The shards of each bucket that hold these languages."""
    buckets = split_shards(origins, split)
    if languages is None:
        return buckets
    known, wanted = _known_languages(buckets, "languages is"), [languages] if isinstance(languages, str) else languages
    for name in wanted or [""]:
        if name not in known:
            raise UsageError(f"{split} has no language {name!r}.{suggest(name, known)} It has: {', '.join(known)}.")
    return [bucket.where(lambda shard: shard.language in wanted) for bucket in buckets]


def _known_languages(buckets: list[Shards], subject: str) -> list[str]:
    if not (known := list(languages_in(buckets))):
        raise UsageError(
            f"{subject} for a dataset that was prepared with --languages. "
            "To draw from separate datasets, use tpuprep.mix."
        )
    return known
