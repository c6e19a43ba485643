"""The settings of `tpuprep arrays`."""

import dataclasses

from beam_pipeline.settings.base import OneHotSettings
from beam_pipeline.settings.options import GRAPH, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class ArraysSettings(OneHotSettings):
    """Aligned .npy or .npz arrays to one record a row."""

    job = "arrays"
    formats = ("npz", "npy")

    one_hot_of: dict[str, int] = option(
        {}, GRAPH, "Add NAME_one_hot for an array of integers; repeatable", metavar="NAME=DEPTH", least=1
    )
