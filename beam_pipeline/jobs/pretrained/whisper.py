"""OpenAI's Whisper, multilingual or English-only."""

import dataclasses

from beam_pipeline.jobs.pretrained import languages
from beam_pipeline.jobs.pretrained.files import ModelFiles
from beam_pipeline.jobs.pretrained.model import Model
from beam_pipeline.jobs.pretrained.reading import read_tokenizer
from beam_pipeline.readers.tables.languages import matching_codes
from beam_pipeline.settings import AsrSettings
from tpuprep.errors import TpuprepError, UsageError
from transforms.sequences import OWN_LANGUAGE
from transforms.whisper_labels import SECONDS_A_STEP

_LEAST_MULTILINGUAL_SIZE = 51_865
_TIMES = 1501


class Whisper(Model):
    """`languages` has the id of each language's token, by its code."""

    job = "asr"

    def __init__(self, files: ModelFiles, settings: AsrSettings) -> None:
        super().__init__(files)
        extractor, read, size = files.feature_extractor(), read_tokenizer(files), files.setting("vocab_size")
        self.most_tokens, self.languages, self._ids = files.setting("max_target_positions"), read.languages, read.ids
        self.fixed = {
            "features": "whisper",
            "sample_rate": extractor.get("sampling_rate", 16_000),
            "mel_bands": files.setting("num_mel_bins"),
            "frame_length": extractor.get("n_fft", 400),
            "frame_step": extractor.get("hop_length", 160),
            "max_seconds": extractor.get("chunk_length", 30),
            "normalize": "none",
            "ctc": False,
            "subsampling": 1,
            "buckets": None,
            "bucket_boundaries": (),
            "new_vocab": False,
        }
        if extractor.get("feature_size", 80) != self.fixed["mel_bands"]:
            raise TpuprepError(
                f"{self.name} takes {self.fixed['mel_bands']} bands, and its feature extractor gives "
                f"{extractor.get('feature_size', 80)}. Give a model whose files belong together."
            )

        # Older files list no tokens for the times, which follow the one that turns them off.
        end_id, no_times = self._id("endoftext"), self._id("notimestamps")
        times = {no_times + 1 + step: f"<|{step * SECONDS_A_STEP:.2f}|>" for step in range(_TIMES)}
        published = read.published(size, times)
        tokenizer = dataclasses.replace(
            published.tokenizer,
            pad_id=end_id,
            start_id=self._id("startoftranscript"),
            end_id=end_id,
            leading_space=settings.leading_space,
        )
        is_multilingual = files.json("generation_config.json").get("is_multilingual", size >= _LEAST_MULTILINGUAL_SIZE)
        before = self._language_and_task(settings) if is_multilingual else self._nothing_for_english(settings)
        before += () if settings.timestamps else (no_times,)
        self.sides["target"] = published._replace(tokenizer=tokenizer, before=before, after=(end_id,))
        self.info |= {
            "input": "input_features",
            "attention_mask": bool(extractor.get("return_attention_mask")),
            "most_tokens": self.most_tokens,
            "no_timestamps_id": no_times,
            "last_timestamp_id": no_times + _TIMES,
            "previous_id": self._id("startofprev"),
        }

    def _id(self, name: str) -> int:
        if f"<|{name}|>" not in self._ids:
            raise TpuprepError(f"The tokeniser of {self.name} has no <|{name}|>. Give a model that is whole.")
        return self._ids[f"<|{name}|>"]

    def _language_and_task(self, settings: AsrSettings) -> tuple[int, ...]:
        task = self._id(settings.task or "transcribe")
        for name in settings.languages:
            languages.model_code("--languages", name, self.languages, self.name, written=False)
        if settings.has_languages():
            return OWN_LANGUAGE, task
        if not settings.language:
            raise UsageError(
                f"--model {self.name} is told the language that is spoken. Give it as in --language en, or name "
                "the column that holds it with --language-column."
            )
        code = languages.model_code("--language", settings.language, self.languages, self.name, written=False)
        return self.languages[code], task

    def _nothing_for_english(self, settings: AsrSettings) -> tuple[int, ...]:
        is_english = not settings.language or matching_codes(settings.language, ["en"])
        if not is_english or settings.has_languages() or settings.task == "translate":
            raise UsageError(
                f"--model {self.name} only transcribes English, which contradicts another --language, "
                "--languages, --language-column and --task translate. Leave that out, or choose a multilingual model."
            )
        return ()
