"""Decoder-only language models, such as SmolLM2, GPT-2, Llama, Qwen and Gemma. The source is their whole prompt.

The conversation is rendered once, with a mark for each text, and cut at the special tokens that are nearest to the
marks. What lies beyond those has fixed ids, and what lies between is tokenised together with the text:

    <|im_start|>  user\\nTranslate: SOURCE  <|im_end|>\\n<|im_start|>assistant\\n  TARGET  <|im_end|>\\n
    ids before    the source's wording    ids after                                     ids after
"""

import dataclasses
import re
from collections.abc import Callable

from beam_pipeline.jobs.pretrained import chat, families
from beam_pipeline.jobs.pretrained.files import CHAT_TEMPLATE, TOKENIZER, ModelFiles
from beam_pipeline.jobs.pretrained.languages import english_name
from beam_pipeline.jobs.pretrained.model import Model
from beam_pipeline.jobs.pretrained.published import Published
from beam_pipeline.jobs.pretrained.reading import ForTokenizers, read_tokenizer
from beam_pipeline.settings import TranslationSettings
from tpuprep.errors import TpuprepError, UsageError, suggest
from transforms.pretrained import any_of
from transforms.wording import Wording

_SOURCE, _TARGET = "\U0010fff0", "\U0010fff1"
_LANGUAGES = ("source_language", "target_language")
_TYPES = ("llama", "gpt2", "qwen2", "qwen3", "gemma", "gemma2", "gemma3", "gemma3_text", "mistral")


def is_decoder_only(files: ModelFiles) -> bool:
    classes = files.config.get("architectures") or ()
    return files.setting("model_type") in _TYPES or any(name.endswith("ForCausalLM") for name in classes)


class DecoderModel(Model):
    job, is_decoder = "translation", True

    def __init__(self, files: ModelFiles, settings: TranslationSettings) -> None:
        super().__init__(files)
        if settings.source_prefix:
            raise UsageError(f"--model {self.name} is decoder-only, so it takes --prompt in place of --source-prefix.")
        files.read(TOKENIZER)
        read, config = read_tokenizer(files, family=families.AS_SAVED), files.config.get("text_config") or files.config
        assert isinstance(read, ForTokenizers)
        self._read, self._special = read, read.special_tokens()
        if (eos_id := read.role("eos")) is None:
            raise TpuprepError(f"The tokeniser of {self.name} has no end token. Give a model that has one.")
        self._pad_id = eos_id if (pad_id := read.role("pad")) is None else pad_id
        self.most_tokens = config.get("max_position_embeddings") or config.get("n_positions")

        template = chat.template_of(files)
        prompt = settings.prompt or self._usual_prompt(settings, is_chat=bool(template))
        self.fixed = {"prompt": prompt, "truncate": False}  # A target that is cut would teach the model to stop early.
        question, languages = self._question(prompt, settings)

        def conversation(source: str, target: str) -> str:
            turn = question.replace("{source}", source)
            if template:
                return chat.rendered(files, template, turn, target)
            return turn + ("\n" if prompt.endswith("{source}") else "" if prompt[-1].isspace() else " ") + target

        published = read.published(config.get("vocab_size"), self._special)
        self._cut(conversation, published, () if template else read.frame()[0], eos_id, languages)
        self.info |= {"input": "input_ids", "attention_mask": True}

    def _usual_prompt(self, settings: TranslationSettings, is_chat: bool) -> str:
        if not (settings.languages or settings.target_language):
            raise UsageError(
                f"--model {self.name} is decoder-only, and has to be told what to do. Name the languages, as in "
                '--languages en-fr, or give a prompt, as in --prompt "Translate into French: {source}".'
            )
        knows_source = settings.languages or settings.source_language
        task = f"Translate this{' from {source_language}' if knows_source else ''} into {{target_language}}:\n"
        if is_chat:
            return task + "{source}"
        return f"{task}{'{source_language}: ' if knows_source else ''}{{source}}\n{{target_language}}:"

    def _question(self, prompt: str, settings: TranslationSettings) -> tuple[str, Wording]:
        """The prompt with the names of fixed languages, and a wording with those that differ from pair to pair."""
        named = re.findall(r"\{(\w+)\}", prompt)
        for name in set(named) - {"source", *_LANGUAGES}:
            raise UsageError(
                f"--prompt has {{{name}}}.{suggest(name, ['source', *_LANGUAGES])} It can have {{source}}, "
                "{source_language} and {target_language}."
            )
        if named.count("source") != 1:
            raise UsageError('--prompt needs {source} exactly once, as in "Translate into French: {source}".')
        if "\\n" in prompt:
            self.warnings.append(
                "--prompt has a backslash and an n. For a line break, write it as $'one\\ntwo' in Bash."
            )
        languages = []
        for place, name in enumerate(_LANGUAGES):
            codes = sorted({direction[place] for direction in settings.directions()})
            if name == "target_language" and name not in named and len(codes) > 1:
                raise UsageError(
                    f"The targets are in {' and '.join(codes)}, and --prompt does not say which is wanted. "
                    "Put {target_language} into it."
                )
            if name in named and codes:
                languages.append((name, tuple((code, english_name(code)) for code in codes)))
            elif name in named and (code := getattr(settings, name)):
                prompt = prompt.replace(f"{{{name}}}", english_name(code))
            elif name in named:
                option = f"--{name.replace('_', '-')}"
                raise UsageError(f"The prompt has {{{name}}}. Give that with {option}, or with --languages en-fr.")
        return prompt, Wording(languages=tuple(languages))

    def _cut(
        self,
        conversation: Callable[[str, str], str],
        published: Published,
        start: tuple[int, ...],
        eos_id: int,
        languages: Wording,
    ) -> None:
        """`start` are the ids that the tokeniser itself puts before a text."""
        whole, spaced = conversation(_SOURCE, _TARGET), conversation(f" {_SOURCE} ", f" {_TARGET} ")
        if re.findall(f"[{_SOURCE}{_TARGET}]", whole) != [_SOURCE, _TARGET]:
            raise TpuprepError(
                f"The chat template of {self.name} does not give a question and then its answer, once each. "
                f"Save the model to a folder, and mend its {CHAT_TEMPLATE}."
            )
        opening, middle, closing = re.split(f"[{_SOURCE}{_TARGET}]", whole)
        # A template that trims its turns gives fewer of the added spaces back.
        strips = [
            len(re.findall(pattern, whole)[0]) == len(re.findall(pattern, spaced)[0])
            for mark in (_SOURCE, _TARGET)
            for pattern in (rf"\s*{mark}", rf"{mark}\s*")
        ]
        space = " " * middle.endswith(" ")  # It belongs to the first word of the target.
        special = re.compile(any_of([*self._special.values(), _SOURCE]))
        fixed_end = max((token.end() for token in special.finditer(opening)), default=0)
        (source_tail, prompt_end), (target_tail, ending) = (
            (text[: found.start()], text[found.start() :]) if (found := special.search(text)) else (text, "")
            for text in (middle.removesuffix(space), closing)
        )
        if any(f"{{{name}}}" in opening[:fixed_end] + prompt_end for name in languages.inputs):
            raise UsageError("--prompt has a special token between a language and {source}. Move it, or leave it out.")

        ids_of, end_ids = self._read.ids_of, self._read.ids_of(ending) or (eos_id,)
        tokenizer = dataclasses.replace(published.tokenizer, pad_id=self._pad_id, start_id=None, end_id=None)
        self.sides["source"] = published._replace(
            tokenizer=tokenizer,
            before=(*start, *ids_of(opening[:fixed_end])),
            after=ids_of(prompt_end),
            wording=Wording(opening[fixed_end:], source_tail, languages.languages, (strips[0], strips[1])),
        )
        self.sides["target"] = published._replace(
            tokenizer=dataclasses.replace(tokenizer, end_id=end_ids[0]),
            after=end_ids,
            wording=Wording(space, target_tail, strips=(strips[2], strips[3])),
        )
        self.info["prompted"] = {
            "prompt_end": list(ids_of(prompt_end)),
            "after_end": len(end_ids) - 1,
            "spaced": bool(space),
        }
