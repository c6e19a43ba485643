"""What the loader knows of each job: the model that its datasets usually feed, and what is derived for that model.

The rest of the loader asks here, and never looks at a job's name.
"""

from tpuprep.features import prompted
from tpuprep.features.ops import Array, Features, ops_for, sequence_mask
from tpuprep.manifest import Manifest, is_decoder

_BY_TOKEN = ("target_ids", "target_one_hot")


def shift_right(target_ids: Array, mask: Array, start_id: int, pad_id: int) -> Array:
    """Decoder inputs for teacher forcing.

    target_ids  [7, 8, 3, 0]
    mask        [1, 1, 1, 0]
    result      [2, 7, 8, 0]
    """
    ops = ops_for(target_ids)
    return ops.where(mask > 0, ops.pad(target_ids[:, :-1], [[0, 0], [1, 0]], constant_values=start_id), pad_id)


def _as_weights(mask: Array) -> Array:
    return ops_for(mask).cast(mask, "float32")


def _real_frames(batch: Features, name: str, length: str) -> Array:
    return sequence_mask(batch[length], ops_for(batch[name]).shape(batch[name])[1], "float32")


class Conventions:
    """As it stands, this is for arrays, of which nothing is known.

    Attributes:
        served: The graph's input that exists at serving time; None means all of them.
        model_inputs, model_target: The features of the usual model.
        with_channel_axis: The features that Keras gets with a last axis of 1, as Conv2D wants.
        trims_clips: Whether it is usual, and so not worth a warning, that a long clip is cut.
        report_policy: The SpecAugment policy that the report shows.
    """

    served: str | None = None
    model_inputs: str | list[str] | None = None
    model_target: str | None = None
    with_channel_axis: tuple[str, ...] = ()
    trims_clips = False
    report_policy = "LD"

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def derived(self, features: Features, dtype: str) -> Features:
        """The features that are not stored, as far as those given allow."""
        return {}

    def position_weights(self, batch: Features, target: str) -> Array | None:
        """[batch, positions]: zero on padding, for a target whose loss is taken at each position."""
        return None

    def written_in(self, side: str, language: str) -> str:
        """The language of one text of an example, given the example's `language_text` if it has one."""
        return ""


class _Keywords(Conventions):
    served, model_inputs, model_target = "waveform", "spectrogram", "label"
    with_channel_axis, trims_clips, report_policy = ("spectrogram",), True, "keywords"

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        if manifest["settings"].get("multi_label"):
            self.model_target = "label_one_hot"


class _Audio(Conventions):
    served, model_inputs = "waveform", "spectrogram"

    def position_weights(self, batch: Features, target: str) -> Array | None:
        return _real_frames(batch, target, "spectrogram_length") if target == "spectrogram" else None


class _Translation(Conventions):
    served, model_target = "source", "target_ids"

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        packing = [f"{side}_{name}" for side in ("source", "target") for name in ("segment_ids", "positions")]
        self.model_inputs = ["source_ids", "source_mask", "decoder_input_ids", *packing * manifest["settings"]["pack"]]

    def position_weights(self, batch: Features, target: str) -> Array | None:
        return _as_weights(batch["target_mask"]) if target in _BY_TOKEN else None

    def written_in(self, side: str, language: str) -> str:
        settings = self.manifest["settings"]
        pair = language or next(iter(settings.get("languages", ())), "")
        return pair.split("-")[-1 if side == "target" else 0] or settings.get(f"{side}_language") or ""


class _PromptedTranslation(_Translation):
    model_target = "next_ids"

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self.model_inputs = ["input_ids", "segment_ids", "positions"]

    def derived(self, features: Features, dtype: str) -> Features:
        if "source_ids" not in features:
            return {}
        pad_id, info = self.manifest["vocabularies"]["target"]["pad_id"], self.manifest["model"]["prompted"]
        whole = prompted.sequence(features, pad_id, info["after_end"]) if "target_ids" in features else {}
        return whole | prompted.prompt_alone(features, pad_id)

    def position_weights(self, batch: Features, target: str) -> Array | None:
        if target == "next_ids":
            return _as_weights(prompted.shifted_left(batch["completion_mask"]))
        return super().position_weights(batch, target)


class _Asr(Conventions):
    served, model_target = "waveform", "target_ids"

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self._ctc = manifest["settings"]["ctc"]
        self.model_inputs = "spectrogram" if self._ctc else ["spectrogram", "decoder_input_ids"]

    def derived(self, features: Features, dtype: str) -> Features:
        derived = {}
        for side, inputs in (("target", "decoder_input_ids"), ("translation", "translation_input_ids")):
            if f"{side}_ids" in features and (info := self.manifest["vocabularies"].get(side)):
                ids, pad_id = features[f"{side}_ids"], info["pad_id"]
                derived[f"{side}_mask"] = mask = sequence_mask(features[f"{side}_length"], ids.shape[1], "int32")
                derived[inputs] = shift_right(
                    ids, mask, pad_id if info["start_id"] is None else info["start_id"], pad_id
                )
        return derived

    def position_weights(self, batch: Features, target: str) -> Array | None:
        if target == "translation_ids" and "translation_mask" in batch:
            return _as_weights(batch["translation_mask"])
        whole_sequence = self._ctc and target == "target_ids"
        return _as_weights(batch["target_mask"]) if target in _BY_TOKEN and not whole_sequence else None

    def written_in(self, side: str, language: str) -> str:
        settings = self.manifest["settings"]
        spoken = language or settings.get("language") or next(iter(settings.get("languages", ())), "")
        return spoken if side == "target" and settings.get("task") != "translate" else ""


class _SpeechPairs(Conventions):
    served, model_target = "source_waveform", "target_spectrogram"
    model_inputs = ["source_spectrogram", "decoder_input_spectrogram"]

    def derived(self, features: Features, dtype: str) -> Features:
        if "target_spectrogram" not in features:
            return {}
        frames, lengths = features["target_spectrogram"], features["target_length"]
        ops = ops_for(frames)
        return {
            "decoder_input_spectrogram": ops.pad(frames[:, :-1], [[0, 0], [1, 0], [0, 0]]),
            "stop": ops.cast(ops.range(frames.shape[1]) >= lengths[:, None] - 1, dtype),
        }

    def position_weights(self, batch: Features, target: str) -> Array | None:
        return _real_frames(batch, target, "target_length") if target in ("target_spectrogram", "stop") else None


_BY_JOB = {
    "keywords": _Keywords,
    "translation": _Translation,
    "asr": _Asr,
    "speech-pairs": _SpeechPairs,
    "audio": _Audio,
}


def conventions(manifest: Manifest) -> Conventions:
    return (_PromptedTranslation if is_decoder(manifest) else _BY_JOB.get(manifest["job"], Conventions))(manifest)
