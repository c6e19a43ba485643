"""Whisper, decoded greedily. `generate` would keep finished clips in the batch, and give no confidence."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from transformers import WhisperForConditionalGeneration

from beam_pipeline.models.hearing import RATE, Heard, in_parts
from beam_pipeline.models.networks.base import Network
from beam_pipeline.readers.tables.languages import matching_codes

_MOST_SECONDS = 30
_CLIPS_AT_ONCE = 8
_MOST_TOKENS_A_SECOND, _SPARE_TOKENS = 20, 12  # Past that, it is caught in a loop.
_SURE_OF_LANGUAGE, _SECONDS_TO_BE_SURE = 0.9, 2


class WhisperRecogniser(Network):
    def __init__(self, name: str, revision: str | None) -> None:
        super().__init__(WhisperForConditionalGeneration, name, revision)
        self._extractor = self.loaded(transformers.AutoFeatureExtractor)
        self._tokenizer, config = self.loaded(transformers.AutoTokenizer), self.model.generation_config
        known = getattr(config, "lang_to_id", {}) if getattr(config, "is_multilingual", False) else {}
        self._languages = {token.strip("<|>"): number for token, number in known.items()}
        self._start, self._end, self._no_times = map(self._id, ("startoftranscript", "endoftext", "notimestamps"))

    def transcribe(self, clips: Sequence[np.ndarray], language: str, task: str = "transcribe") -> list[Heard]:
        """Without a `language`, each clip is in that of the others, unless the model is sure of another."""
        parts = [(number, part) for number, clip in enumerate(clips) for part in in_parts(clip, _MOST_SECONDS)]
        parts.sort(key=lambda numbered: len(clips[numbered[0]]))
        code = next(iter(matching_codes(language, self._languages, written=False)), "") if language else ""
        heard: list[list[Heard]] = [[] for _ in clips]
        with self.lock, torch.inference_mode():
            for batch in sorted(map(sorted, self.batches([1] * len(parts), _CLIPS_AT_ONCE))):
                for place, found in zip(batch, self._decoded([parts[n][1] for n in batch], code, task), strict=True):
                    heard[parts[place][0]].append(found)
        return [some[0]._replace(text=" ".join(part.text for part in some)) for some in heard]

    def _id(self, name: str) -> int:
        return self._tokenizer.convert_tokens_to_ids(f"<|{name}|>")

    def _decoded(self, clips: list[np.ndarray], code: str, task: str) -> list[Heard]:
        features = self.on_device(self._extractor(clips, sampling_rate=RATE, return_tensors="pt").input_features)
        # On a CPU, one clip's attention at a time stays in the cache.
        some = features.split(1 if self.device == "cpu" else len(clips))
        encoded = torch.cat([self.model.model.encoder(part).last_hidden_state for part in some])
        scores, cache = self._next(torch.full((len(clips), 1), self._start), encoded, None)
        silences = scores[:, self._no_times - 1].exp().tolist()  # The token before that one says that nothing is said.
        codes = self._spoken(scores, clips, code)
        steering = [[self._languages[code], self._id(task)] if self._languages else [] for code in codes]
        tokens = torch.tensor([[*ids, self._no_times] for ids in steering])

        most = [
            min(len(clip) * _MOST_TOKENS_A_SECOND // RATE + _SPARE_TOKENS, self.model.config.max_target_positions - 5)
            for clip in clips
        ]
        said, sums = [list[int]() for _ in clips], np.zeros(len(clips))
        rows, unfinished = list(range(len(clips))), set(range(len(clips)))
        while unfinished:
            scores, cache = self._next(tokens, encoded, cache)
            best, tokens = scores[:, : self._end + 1].max(1, keepdim=True)
            for row, token, score in zip(rows, tokens[:, 0].tolist(), best[:, 0].tolist(), strict=True):
                if row in unfinished:
                    said[row].append(token)
                    sums[row] += score
                    unfinished -= {row} if token == self._end or len(said[row]) == most[row] else set()
            if 0 < 3 * len(unfinished) <= 2 * len(rows):  # This copies the cache, so it waits for a third of the rows.
                staying = torch.tensor(
                    [place for place, row in enumerate(rows) if row in unfinished], device=self.device
                )
                cache.batch_select_indices(staying)
                rows, tokens, encoded = sorted(unfinished), tokens[staying], encoded[staying]
        texts = self._tokenizer.batch_decode(said, skip_special_tokens=True)
        return [
            Heard(texts[row].strip(), codes[row], float(sums[row]) / len(said[row]), silences[row])
            for row in range(len(clips))
        ]

    def _next(self, tokens: torch.Tensor, encoded: torch.Tensor, cache: Any) -> tuple[torch.Tensor, Any]:
        """The log probabilities of each row's next token."""
        # The cache goes by its place, since releases of Transformers differ in its name.
        output = self.model.model.decoder(tokens.to(self.device), None, encoded, cache, use_cache=True)
        return self.model.proj_out(output.last_hidden_state[:, -1]).float().log_softmax(1), output.past_key_values

    def _spoken(self, scores: torch.Tensor, clips: list[np.ndarray], code: str) -> list[str]:
        if code or not self._languages:
            return [code or "en"] * len(clips)
        odds, codes = scores[:, list(self._languages.values())].softmax(1).cpu().numpy(), list(self._languages)
        seconds = np.array(list(map(len, clips))) / RATE
        is_sure = (odds.max(1) > _SURE_OF_LANGUAGE) & (seconds > _SECONDS_TO_BE_SURE)
        return [codes[number] for number in np.where(is_sure, odds.argmax(1), (seconds @ odds).argmax())]
