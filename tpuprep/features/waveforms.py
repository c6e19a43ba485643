"""`--store waveform`: from the samples in a batch of records to the features that would have been stored.

This is for the loaders that give NumPy arrays, and `graph_waveforms.py` for tf.data. The saved graph gives the stored
features to the last bit, but TensorFlow hangs in a forked process, and the front ends run on NumPy as well.
"""

import os
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tpuprep.augmentation import Augment
from tpuprep.errors import UsageError
from tpuprep.features import noise
from tpuprep.features.conventions import conventions
from tpuprep.features.ops import Array, Features, ops_for, sequence_mask
from tpuprep.features.perturbing import DRAWS, Perturber
from tpuprep.frontends import frontend_of
from tpuprep.manifest import FULL_SCALE, GRAPH, stored_shapes, stored_waveforms
from tpuprep.reading.shards import Origin
from tpuprep.roles import with_role

Statistics = Mapping[str, tuple[np.ndarray, np.ndarray]]

_SPARE_FRAMES = 2  # Of a CTC model's, for what its first window takes beyond its stride.
_LOADING = threading.Lock()
_FORKS_WITH_TENSORFLOW: list[bool] = []
os.register_at_fork(after_in_child=lambda: _FORKS_WITH_TENSORFLOW.append("tensorflow" in sys.modules))


class StoredWaveforms:
    """`augment` is applied to the clip that a model is given, and never to a target.

    `statistics` has those of the corpus, for each clip that is normalised by them. With `prefers_graph`, the
    saved graph is used wherever it can be.
    """

    def __init__(
        self, origins: Sequence[Origin], augment: Augment | None, statistics: Statistics, prefers_graph: bool = False
    ) -> None:
        self._prefers_graph = prefers_graph
        self.manifest, self._directory, self._statistics = origins[0].manifest, origins[0].directory, statistics
        self.outputs = stored_waveforms(self.manifest)
        self.input_clip = next(iter(with_role(self.manifest, "input_frames").values()))["from"]
        self.perturber = augment and self._perturber_for(augment, origins)
        self._frontends = {name: frontend_of(self.manifest, name) for name in self.outputs}
        self._graph: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_graph": None}

    def as_arrays(self, stored: Features, bucket: int, seed: int, draw: int) -> Features:
        clips = {
            name: [np.frombuffer(content, "<i2") / np.float32(FULL_SCALE) for content in stored[name]]
            for name in self.outputs
        }
        if self.perturber and (given := clips[self.input_clip]):
            # The last number keeps these draws apart from SpecAugment's.
            draws = ops_for(0).uniform([len(given), DRAWS], [seed, draw, 1])
            fewest, room = np.broadcast_to(self.fewest_samples(stored), len(given)), self.room(bucket)
            clips[self.input_clip] = [
                self.perturber.perturbed(clip, its_draws, min(least, len(clip)), max(room, len(clip))).astype("float32")
                for clip, its_draws, least in zip(given, draws, fewest, strict=True)
            ]
        needs_graph = self.manifest["graph"].get("user", {}).get("changed_audio")
        takes_graph = needs_graph or (self._prefers_graph and not any(_FORKS_WITH_TENSORFLOW))
        made, shapes = (self._by_graph if takes_graph else self._by_recipe)(clips), stored_shapes(self.manifest, bucket)
        features = {name: value for name, value in stored.items() if name not in clips}
        return features | {name: value[:, : shapes[name][0]] if shapes[name] else value for name, value in made.items()}

    def room(self, bucket: int) -> int:
        """The samples that are sure to fit into a bucket."""
        most, buckets = self.manifest["graph"]["inputs"][self.input_clip]["samples"], self.manifest["buckets"]
        if not buckets:
            return most
        frontend = self._frontends[self.input_clip][0]
        room = min(most, buckets[bucket] * frontend.frame_step)
        return room - int(frontend.frames(room) > buckets[bucket])

    def fewest_samples(self, stored: Features) -> Array:
        """A clip needs a frame, and for CTC one for each token and a blank between two that are alike."""
        settings, frontend = self.manifest["settings"], self._frontends[self.input_clip][0]
        if not settings.get("ctc"):
            return frontend.frame_length
        ops, ids = ops_for(stored["target_ids"]), stored["target_ids"]
        lengths = ops.cast(stored["target_length"], "int32")
        repeats = (ids[:, 1:] == ids[:, :-1]) & sequence_mask(lengths, ids.shape[1])[:, 1:]
        frames = lengths + ops.sum(ops.cast(repeats, "int32"), 1) + _SPARE_FRAMES
        return frames * settings["subsampling"] * frontend.frame_step + frontend.frame_length

    def _by_recipe(self, clips: Mapping[str, list[np.ndarray]]) -> Features:
        made: Features = {}
        for name, some in clips.items():
            (frontend, normalize), most = self._frontends[name], self.manifest["graph"]["inputs"][name]["samples"]
            lengths = frontend.frames(np.array([min(len(clip), most) for clip in some], np.int64))
            batch = np.empty([len(some), frontend.frames(most), frontend.bins], np.float32)
            for frames, clip, length in zip(batch, some, lengths, strict=True):
                frames[:] = frontend.of_clip(clip[:most], most, normalize)
                if normalize == "corpus":
                    frames[:length] = frames[:length] * self._statistics[name][0] + self._statistics[name][1]
            made.update(zip(self.outputs[name], (batch, lengths), strict=True))
        return made

    def _by_graph(self, clips: Mapping[str, list[np.ndarray]]) -> Features:
        if any(_FORKS_WITH_TENSORFLOW):
            raise UsageError(
                "This dataset's --input-fn changes the audio, which takes TensorFlow, and that hangs in a forked "
                'worker. Give the DataLoader multiprocessing_context="spawn", or prepare it with --store compact.'
            )
        from tpuprep.graph import load_graph, ragged_clips, spectrograms_of

        with _LOADING:
            self._graph = self._graph or load_graph(f"{self._directory}/{GRAPH}", self.manifest["graph"])
        tensors = {name: ragged_clips(some) for name, some in clips.items()}
        made = spectrograms_of(self._graph, self.manifest["graph"], tensors)
        return {name: value.numpy() for name, value in made.items()}

    def _perturber_for(self, augment: Augment, origins: Sequence[Origin]) -> Perturber:
        rate, bank = self.manifest["graph"]["inputs"][self.input_clip]["sample_rate"], None
        if augment.noise:
            clips = noise.noise_clips(augment.noise, origins, rate)
            bank = np.concatenate(clips), np.cumsum([0, *map(len, clips)], dtype=np.int32)
        return Perturber(augment, rate, conventions(self.manifest).trims_clips, bank)
