"""Any CTC model of Transformers, such as wav2vec 2.0, decoded greedily."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
import transformers
from transformers import AutoModelForCTC

from beam_pipeline.models.hearing import RATE, Heard, Sound, in_parts
from beam_pipeline.models.networks.base import Network
from beam_pipeline.readers.tables.languages import matching_codes
from tpuprep.errors import TpuprepError

_MOST_SECONDS = 30
_SECONDS_AT_ONCE = 8  # Of several clips together.
_LEAST_SAMPLES = RATE // 10


class CtcRecogniser(Network):
    def __init__(self, name: str, revision: str | None) -> None:
        super().__init__(AutoModelForCTC, name, revision)
        self._extractor = self.loaded(transformers.AutoFeatureExtractor)
        self._tokenizer, self._language = self.loaded(transformers.AutoTokenizer), ""
        if self._extractor.sampling_rate != RATE:
            raise ValueError(f"it takes {self._extractor.sampling_rate:,} Hz, and not {RATE:,}")

    def transcribe(self, clips: Sequence[np.ndarray], language: str, task: str = "transcribe") -> list[Heard]:
        parts = [in_parts(clip, _MOST_SECONDS) for clip in clips]
        found = iter(self.sounds([part for some in parts for part in some], language))
        texts = (" ".join("".join(sound.text for sound in next(found)) for _ in some) for some in parts)
        return [Heard(" ".join(text.split()), language) for text in texts]

    def sounds(self, clips: Sequence[np.ndarray], language: str) -> list[list[Sound]]:
        """The letters and spaces that it hears in each clip, with their times."""
        clips = [np.pad(clip, (0, max(_LEAST_SAMPLES - len(clip), 0))) for clip in clips]
        found: list[list[Sound]] = [[] for _ in clips]
        with self.lock, torch.inference_mode():
            self._turn_to(language)
            for batch in self.batches(list(map(len, clips)), _SECONDS_AT_ONCE * RATE):
                given = self._extractor(
                    [clips[n] for n in batch], sampling_rate=RATE, padding=True, return_tensors="pt"
                )
                paths = self.model(**{name: self.on_device(value) for name, value in given.items()}).logits.argmax(2)
                step = len(clips[batch[0]]) / paths.shape[1]
                for number, path in zip(batch, paths.tolist(), strict=True):
                    found[number] = self._spelt(path[: round(len(clips[number]) / step)], step / RATE)
        return found

    def _spelt(self, path: list[int], seconds: float) -> list[Sound]:
        sounds, place, space = [], 0, getattr(self._tokenizer, "word_delimiter_token", None)
        silent = {self.model.config.pad_token_id, *self._tokenizer.all_special_ids}
        for number, run in itertools.groupby(path):
            start, place = place, place + len(list(run))
            token = self._tokenizer.convert_ids_to_tokens(number)
            if token == space or number not in silent:
                sounds.append(
                    Sound(" " if token == space else token.replace("\u2581", " "), start * seconds, place * seconds)
                )
        return sounds

    def _turn_to(self, language: str) -> None:
        """MMS has a vocabulary and an adapter for each language."""
        vocabularies = [code for code, ids in getattr(self._tokenizer, "vocab", {}).items() if isinstance(ids, dict)]
        if not vocabularies or (language and language == self._language):
            return
        if len(codes := matching_codes(language, vocabularies)) != 1:
            raise TpuprepError(
                f"{self.name} has a vocabulary for each language, and none for {language or 'an unknown one'}. "
                f"Give --language one of its codes, such as {(codes or vocabularies)[0]}."
            )
        self._tokenizer.set_target_lang(codes[0])
        self.model.load_adapter(codes[0], use_safetensors=True)
        self.model.to(self.device, self.dtype)
        self._language = language
