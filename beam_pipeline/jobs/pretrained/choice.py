"""From `--model`, or from a reused dataset, to the model."""

from typing import Any

from beam_pipeline.jobs.pretrained import families, files, older_files
from beam_pipeline.jobs.pretrained.ctc import CtcModel
from beam_pipeline.jobs.pretrained.decoder import DecoderModel, is_decoder_only
from beam_pipeline.jobs.pretrained.model import Model
from beam_pipeline.jobs.pretrained.text_model import TextModel
from beam_pipeline.jobs.pretrained.whisper import Whisper
from beam_pipeline.jobs.reuse import Earlier
from beam_pipeline.settings.text import TextSettings
from tpuprep.errors import TpuprepError, UsageError

_BY_TYPE: dict[str, Any] = {"whisper": Whisper, **dict.fromkeys(("wav2vec2", "hubert", "wavlm"), CtcModel)}


def open_model(settings: TextSettings, earlier: Earlier | None) -> Model:
    """A reused dataset has kept the model's files, so it needs neither the hub nor the folder."""
    assert settings.model
    if earlier:
        kept = earlier.manifest["model"]
        found = files.in_folder(f"{earlier.directory}/{kept['path']}", kept["name"], kept["revision"])
    else:
        found = files.fetch(settings.model, settings.model_revision)
    found.read(files.CONFIG)
    if (model_type := found.setting("model_type")) not in families.MODEL_TYPES and not is_decoder_only(found):
        raise TpuprepError(
            f"{found.name} is a {model_type} model, which tpuprep does not know. It knows "
            f"{', '.join(families.MODEL_TYPES)}, and decoder-only language models. "
            "For another, give its tokenizer.json as --target-vocab."
        )
    kind = _BY_TYPE.get(model_type, TextModel if model_type in families.MODEL_TYPES else DecoderModel)
    if kind.job != settings.job:
        raise UsageError(f"--model {found.name} is a {model_type} model. Prepare its data with `tpuprep {kind.job}`.")
    if files.TOKENIZER in found and families.family_of(found) not in families.WITHOUT_TOKENIZER_JSON:
        found = found.without(*files.OLDER_FILES)
    if families.class_name(found) == "NllbTokenizer":
        found = older_files.with_language_ids(found)
    return kind(found, settings)
