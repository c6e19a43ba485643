"""Features that are computed on load. The loader, `transform` and the export all come through `derive`."""

from tpuprep.errors import UsageError
from tpuprep.features.conventions import conventions
from tpuprep.features.ops import Features, ops_for, type_name
from tpuprep.manifest import Manifest


def one_hot_sources(manifest: Manifest) -> dict[str, tuple[str, int]]:
    """For each one-hot feature that this dataset can give: the feature that holds its ids, and its depth."""
    vocabularies = manifest["vocabularies"]
    if manifest["settings"].get("multi_label"):  # Its target is always there, and has no ids.
        return {}
    if "label" in vocabularies:
        return {"label_one_hot": ("label", vocabularies["label"]["size"])}
    if "target" in vocabularies:
        return {"target_one_hot": ("target_ids", vocabularies["target"]["size"])}
    return {f"{name}_one_hot": (name, depth) for name, depth in manifest["settings"].get("one_hot_of", {}).items()}


def chosen_one_hots(manifest: Manifest, wanted: bool | None) -> list[str]:
    """All or none. Unasked, a batch has those that are stored, and those of single labels."""
    sources, features = one_hot_sources(manifest), manifest["features"]
    if wanted is None:
        return [name for name, (ids, _) in sources.items() if name in features or not features[ids]["shape"]]
    if wanted and not (sources or manifest["settings"].get("multi_label")):
        raise UsageError("This dataset has no ids to make one-hot. For arrays, prepare it with --one-hot-of.")
    return list(sources) if wanted else []


def in_device_types(stored: Features, manifest: Manifest, dtype: str = "float32") -> Features:
    """Stored features in the types that a TPU takes. Strings stay as they are."""
    features = {}
    for name, value in stored.items():
        if manifest["features"].get(name, {}).get("bool"):
            value = value > 0
        elif type_name(value) != "string":
            value = ops_for(value).cast(value, dtype if "float" in type_name(value) else "int32")
        features[name] = value
    return features


def derive(stored: Features, manifest: Manifest, one_hots: list[str], dtype: str = "float32") -> Features:
    """A batch of stored features in those types, with what can be derived from them."""
    features = in_device_types(stored, manifest, dtype)
    features |= {
        name: value for name, value in conventions(manifest).derived(features, dtype).items() if name not in stored
    }
    for name, (source, depth) in one_hot_sources(manifest).items():
        if name not in one_hots:
            features.pop(name, None)
        elif name not in features and source in features:
            features[name] = ops_for(features[source]).one_hot(features[source], depth, dtype)
    return features
