"""wav2vec 2.0, HuBERT and WavLM, which take samples and are trained with CTC over characters."""

import dataclasses
import math
from collections.abc import Mapping

from beam_pipeline.jobs.pretrained import languages
from beam_pipeline.jobs.pretrained.files import SPECIAL_TOKEN_FILES, TOKENIZER_CONFIG, VOCAB, ModelFiles
from beam_pipeline.jobs.pretrained.model import Model
from beam_pipeline.jobs.pretrained.reading import read_tokenizer
from beam_pipeline.settings import AsrSettings
from tpuprep.errors import TpuprepError, UsageError
from tpuprep.vocabulary import parse_tokens
from transforms.tokenizers import SPECIALS

WORD_DELIMITER = "|"


class CtcModel(Model):
    """`convolutions` has the width and the stride of each layer that shortens time."""

    job = "asr"

    def __init__(self, files: ModelFiles, settings: AsrSettings) -> None:
        super().__init__(files)
        extractor, config = files.feature_extractor(), files.config
        self.convolutions = list(zip(files.setting("conv_kernel"), files.setting("conv_stride"), strict=True))
        if config.get("add_adapter"):  # Its layers are padded, and so act like ones of width 1.
            self.convolutions += [(1, config.get("adapter_stride", 2))] * config.get("num_adapter_layers", 3)
        self.fixed = {
            "features": "waveform",
            "sample_rate": extractor.get("sampling_rate", 16_000),
            "normalize": "utterance" if extractor.get("do_normalize", True) else "none",
            "ctc": True,
            "subsampling": math.prod(stride for _, stride in self.convolutions),
            "task": None,
            "timestamps": False,
            "leading_space": True,
        }
        self.info |= {"input": "input_values", "attention_mask": bool(extractor.get("return_attention_mask"))}
        self._has_new_vocab = settings.new_vocab or VOCAB not in files
        if self._has_new_vocab:  # A model that was only pretrained has none.
            self.fixed |= {"new_vocab": True, "tokenizer": "char", "target_tokenizer": "char", "shared_vocab": False}
            self.fixed |= {"target_vocab": None, "language": None}
        else:
            self._read_vocabulary(settings.language)

    def kept_files(self, tokens: list[str]) -> Mapping[str, bytes]:
        if not self._has_new_vocab:
            return self._with_language().contents
        config = dict(zip(("pad_token", "unk_token", "bos_token", "eos_token"), SPECIALS, strict=True))
        config |= {"word_delimiter_token": WORD_DELIMITER, "tokenizer_class": "Wav2Vec2CTCTokenizer"}
        files = self.files.without(*SPECIAL_TOKEN_FILES)
        files = files.with_json(VOCAB, {token: number for number, token in enumerate(tokens)})
        return files.with_json(TOKENIZER_CONFIG, config | {"processor_class": "Wav2Vec2Processor"}).contents

    def _with_language(self) -> ModelFiles:
        """Otherwise the processor of a model with a vocabulary for each language would load its English one."""
        if "language" not in self.info:
            return self.files
        config = self.files.json(TOKENIZER_CONFIG) | {"target_lang": self.info["language"]}
        return self.files.with_json(TOKENIZER_CONFIG, config)

    def _read_vocabulary(self, language: str | None) -> None:
        files, ids = self.files, self.files.json(VOCAB)
        if any(isinstance(entry, dict) for entry in ids.values()):  # One for each language, as MMS has.
            if not language:
                raise UsageError(f"--model {self.name} needs --language. {languages.some_of(ids)}")
            self.info["language"] = code = languages.model_code("--language", language, ids, self.name)
            files = files.without("added_tokens.json").with_json(VOCAB, ids[code])
        else:
            self.fixed["language"] = None
        read = read_tokenizer(files)
        published = read.published()
        if (blank := read.role("pad")) is None or blank != files.config.get("pad_token_id", 0):
            raise TpuprepError(
                f"The blank of {self.name} is id {files.config.get('pad_token_id', 0)}, and its tokeniser pads with "
                f"{blank}. Give a model whose files belong together, or pass --new-vocab."
            )
        tokenizer = dataclasses.replace(published.tokenizer, pad_id=blank, start_id=None, end_id=None)
        self.sides["target"] = published._replace(tokenizer=tokenizer)
        letters = "".join(token for token in parse_tokens(tokenizer.vocabulary or b"") if len(token) == 1)
        if letters.isupper() or letters.islower():
            self.fixed |= {"uppercase": letters.isupper(), "lowercase": letters.islower()}
