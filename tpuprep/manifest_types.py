"""The types of `dataset.json`, which stays a plain dict. docs/format.md says what each key means."""

from typing import Any, Literal, TypedDict

Role = Literal[
    "id", "text", "samples", "input_frames", "target_frames", "tokens", "length", "mask", "segment_ids", "positions",
    "label", "one_hot", "multi_hot", "compact_frames", "array",
]  # fmt: skip

Feature = TypedDict(
    "Feature",
    {
        "dtype": str,
        "shape": list[Any],
        "role": Role,
        "sequence_axis": int,
        "extent": str,  # The length or the mask that says how much of that axis is real.
        "padding": int,
        "vocabulary": str,
        "bool": bool,
        "from": str,
    },
    total=False,
)


class GraphInput(TypedDict, total=False):
    kind: Literal["waveform", "text", "label", "array"]
    dtype: str
    shape: list[Any]
    outputs: list[str]
    sample_rate: int
    samples: int
    needed_by: str
    choices: list[str]


class Graph(TypedDict, total=False):
    inputs: dict[str, GraphInput]
    outputs: dict[str, Feature]
    needs_tensorflow_text: bool
    user: dict[str, Any]


class File(TypedDict, total=False):
    """The last five are for shards."""

    path: str
    bytes: int
    crc32c: str
    examples: int
    bucket: int
    language: str
    append: int
    catalog: str


class Split(TypedDict, total=False):
    examples: int
    inputs: int
    rejected: int
    rejected_by_reason: dict[str, int]
    shortened: int
    shards: list[File]
    real_share: dict[str, float]
    lengths: dict[str, dict[str, Any]]
    tokens: dict[str, int]
    unknown_rate: dict[str, float]
    labels: dict[str, int]
    audio: dict[str, dict[str, Any]]
    speakers: dict[str, Any]
    languages: dict[str, dict[str, Any]]


class Manifest(TypedDict, total=False):
    format_version: int
    job: str
    fingerprint: str
    settings_digest: str
    settings: dict[str, Any]
    command: list[str]
    versions: dict[str, str]
    features: dict[str, Feature]
    graph: Graph
    vocabularies: dict[str, dict[str, Any]]
    model: dict[str, Any]
    buckets: list[int] | None
    splits: dict[str, Split]
    leaks: dict[str, int]
    unused: dict[str, dict[str, Any]]
    catalog: dict[str, Any]
    files: list[File]
    warnings: list[str]
    findings: dict[str, dict[str, Any]]
    appends: list[dict[str, Any]]
    removals: list[dict[str, Any]]
    scores: dict[str, Any]
