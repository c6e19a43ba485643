"""What each stored feature is. Only this file tells that from how the graph names its outputs."""

from collections.abc import Iterator

from tpuprep.manifest_types import Feature, Manifest, Role

INPUT_SPECTROGRAMS = {"spectrogram": "spectrogram_length", "source_spectrogram": "source_length"}


def with_role(manifest: Manifest, *roles: Role) -> dict[str, Feature]:
    return {name: feature for name, feature in manifest["features"].items() if feature["role"] in roles}


def described(manifest: Manifest) -> dict[str, Feature]:
    """Fills in what the features do not say of themselves, as those of older datasets do not."""
    features, known = manifest["features"], dict(_of_outputs(manifest))
    for name, feature in features.items():
        side, _, ending = name.partition("_")
        if name in known:
            continue
        if feature["dtype"] == "string":
            known[name] = {"role": "id" if name == "id" else "text"}
            if ending == "text" and f"{side}_ids" in known:
                known[name]["vocabulary"] = side
        elif f"{side}_segment_ids" in features and f"{side}_mask" in known:  # Packed, and so one value for each token.
            roles: dict[str, Role] = {"segment_ids": "segment_ids", "positions": "positions"}
            known[name] = _sequence(roles.get(ending, "array"), f"{side}_mask")
        else:
            known[name] = {"role": "array"}
    for name, length in INPUT_SPECTROGRAMS.items():  # An array or a feature of the user's may be one too.
        if name in features and length in features:
            known[name] |= {"role": "input_frames", "sequence_axis": 0, "extent": length}
    return {name: feature if "role" in feature else feature | known[name] for name, feature in features.items()}


def _of_outputs(manifest: Manifest) -> Iterator[tuple[str, Feature]]:
    for name, given in manifest["graph"].get("inputs", {}).items():
        if not given["outputs"]:
            continue
        first, *others = given["outputs"]
        if given["kind"] == "waveform":
            frames, prefix = _sequence("target_frames", others[0]), "target_" * (name == "target_waveform")
            front_end, normalize = (manifest["settings"].get(prefix + setting) for setting in ("features", "normalize"))
            if front_end in ("stft", "whisper") and normalize == "none":  # These pad the samples, and not the frames.
                del frames["padding"]
            yield first, frames
            yield others[0], {"role": "length"}
            yield name, {"role": "samples"}
        elif given["kind"] == "text":
            extent, *others = others
            side = "target" if first == "prompt_ids" else first.removesuffix("_ids")
            tokens = _sequence("tokens", extent, manifest["vocabularies"][side]["pad_id"]) | {"vocabulary": side}
            yield first, tokens
            yield extent, _sequence("mask", extent) if extent.endswith("_mask") else {"role": "length"}
            yield from ((other, tokens | {"role": "one_hot" if "one_hot" in other else "tokens"}) for other in others)
        elif first == f"{name}_one_hot":
            yield first, {"role": "multi_hot", "vocabulary": name}
        else:
            of_labels: Feature = {"vocabulary": name} if given["kind"] == "label" else {}
            yield (
                first,
                of_labels | {"role": "label" if of_labels else "text" if given["dtype"] == "string" else "array"},
            )
            yield from ((other, of_labels | {"role": "one_hot"}) for other in others)


def _sequence(role: Role, extent: str, padding: int = 0) -> Feature:
    return {"role": role, "sequence_axis": 0, "extent": extent, "padding": padding}
