"""Models that read text: T5, BART, mBART, NLLB, M2M100 and Marian, and encoders such as BERT and XLM-R."""

import dataclasses
import re

from beam_pipeline.jobs.pretrained import families, languages
from beam_pipeline.jobs.pretrained.files import ModelFiles
from beam_pipeline.jobs.pretrained.model import Model
from beam_pipeline.jobs.pretrained.published import Published, TokenizerFiles
from beam_pipeline.jobs.pretrained.reading import read_tokenizer
from beam_pipeline.settings import TranslationSettings
from tpuprep.errors import TpuprepError, UsageError
from transforms.sequences import OWN_LANGUAGE

_ENCODERS = ("bert", "distilbert", "roberta", "xlm-roberta")
_SKIPPED_POSITIONS = {"roberta": 2, "xlm-roberta": 2}  # They count from after the padding id.


class TextModel(Model):
    job = "translation"

    def __init__(self, files: ModelFiles, settings: TranslationSettings) -> None:
        super().__init__(files)
        if settings.prompt:
            raise UsageError(
                f"--prompt is for a decoder-only model, and {self.name} has an encoder. Use --source-prefix."
            )
        self._type, self._is_marian = self.info["type"], families.family_of(files) == families.MARIAN
        if positions := files.config.get("max_position_embeddings"):
            self.most_tokens = positions - _SKIPPED_POSITIONS.get(self._type, 0)
        self.info |= {"input": "input_ids", "attention_mask": True, "is_encoder": self._type in _ENCODERS}

        source = read_tokenizer(files, "source")
        target = read_tokenizer(files, "target") if self._is_marian else source
        codes = {"source": settings.source_language, "target": settings.target_language}
        if settings.languages:
            frames = [source.frame(OWN_LANGUAGE), target.frame(OWN_LANGUAGE)]
            if self._is_marian and len(source.languages) > 1:
                frames[0] = ((OWN_LANGUAGE, *frames[0][0]), frames[0][1])
        elif self._is_marian:
            before, after = source.frame()
            frames = [((*self._marian_language(source, codes, settings.source_prefix), *before), after), target.frame()]
        else:
            frames = [source.frame(self._language(source, side, code)) for side, code in codes.items()]
        read = source.published(files.setting("vocab_size"))
        self.sides["source"] = self._framed(read, source, *frames[0])
        # An encoder says nothing of the target, so the user may.
        if not (self._type in _ENCODERS and (settings.target_tokenizer or settings.target_vocab or settings.tokenizer)):
            if self._is_marian:
                read = target.published(files.config.get("decoder_vocab_size") or files.setting("vocab_size"))
            self.sides["target"] = self._framed(read, target, *frames[1], is_target=True)
        if settings.languages:
            self._note_languages(source, settings)
        self._advise_prefix(settings)

    def _note_languages(self, files: TokenizerFiles, settings: TranslationSettings) -> None:
        """Gives each side that has a token for each example's language the ids of those in `--languages`."""
        sources, targets = (sorted(set(names)) for names in zip(*settings.directions(), strict=True))
        if self._is_marian:
            for source, target in settings.directions():
                self._marian_language(files, {"source": source, "target": target}, settings.source_prefix)
        for side, published in self.sides.items():
            if OWN_LANGUAGE in (*published.before, *published.after):
                name, names = ("source", sources) if side == "source" and not self._is_marian else ("target", targets)
                codes = [languages.model_code("--languages", name, files.languages, self.name) for name in names]
                ids = tuple(zip(names, (files.languages[code] for code in codes), strict=True))
                self.sides[side] = published._replace(language_input=f"{name}_language", languages=ids)

    def _framed(
        self,
        read: Published,
        files: TokenizerFiles,
        before: tuple[int, ...],
        after: tuple[int, ...],
        is_target: bool = False,
    ) -> Published:
        if (pad_id := files.role("pad")) is None or not after:
            raise TpuprepError(f"The tokeniser of {self.name} has no padding or end token. Give a model that has both.")
        start_id = None
        if is_target and self._type == "mbart":  # It moves the last token of the labels to the front.
            start_id = after[-1]
        elif is_target:
            start_id = before[0] if self._type in _ENCODERS else self.files.setting("decoder_start_token_id")
        tokenizer = dataclasses.replace(read.tokenizer, pad_id=pad_id, start_id=start_id, end_id=after[0])
        return Published(tokenizer, read.reference, before, after)

    def _language(self, files: TokenizerFiles, side: str, name: str | None) -> int | None:
        option = f"--{side}-language"
        if not files.languages:
            if name:
                raise UsageError(
                    f"{option} contradicts --model {self.name}, which has no tokens for languages. Leave it out; "
                    "--source-prefix can tell a model what to do."
                )
            return None
        if not name:
            raise UsageError(f"--model {self.name} needs {option}. {languages.some_of(files.languages)}")
        return files.languages[languages.model_code(option, name, files.languages, self.name)]

    def _marian_language(self, files: TokenizerFiles, codes: dict[str, str | None], prefix: str | None) -> list[int]:
        """A model for several targets is told which one at the start of the source. Others know their languages."""
        has_several = len(files.languages) > 1
        for side, name in codes.items():
            known_code = str(self.files.tokenizer_config.get(f"{side}_lang"))
            if name and re.fullmatch("[a-z]{2}", known_code) and not (has_several and side == "target"):
                languages.model_code(f"--{side}-language", name, [known_code], self.name, written=False)
        is_in_prefix = (prefix or "").startswith(">>")
        if is_in_prefix and codes["target"]:
            raise UsageError("--source-prefix and --target-language both name the target's language. Give one.")
        number = self._language(files, "target", codes["target"]) if has_several and not is_in_prefix else None
        return [] if number is None else [number]

    def _advise_prefix(self, settings: TranslationSettings) -> None:
        tasks = self.files.config.get("task_specific_params") or {}
        prefixes = [
            task["prefix"] for name, task in tasks.items() if name.startswith("translation") and "prefix" in task
        ]
        if prefixes and not settings.source_prefix:
            self.warnings.append(
                f"{self.name} learned to translate after a prefix, and there is none: "
                f'try one like --source-prefix "{prefixes[0]}".'
            )
