"""A model's chat template, rendered as Transformers does it. It is a stranger's code, so it runs in Jinja's sandbox."""

import datetime
import json
import re
from typing import Any, NoReturn

import jinja2
import jinja2.sandbox

from beam_pipeline.jobs.pretrained.files import CHAT_TEMPLATE, ModelFiles
from tpuprep.errors import TpuprepError

# Some templates tell the model the date, and the same command must give the same records on any day.
_TODAY = datetime.date(2024, 7, 26)
_ROLES = ("bos", "eos", "unk", "pad", "sep", "cls", "mask")


def template_of(files: ModelFiles) -> str | None:
    if CHAT_TEMPLATE in files:
        return files.read(CHAT_TEMPLATE).decode("utf-8-sig", "replace").replace("\r\n", "\n")
    found = files.tokenizer_config.get("chat_template")
    return {entry["name"]: entry["template"] for entry in found}.get("default") if isinstance(found, list) else found


def rendered(files: ModelFiles, template: str, question: str, answer: str) -> str:
    """A conversation of these two turns."""
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
    environment.globals |= {"raise_exception": _refuse, "strftime_now": _TODAY.strftime}
    # Transformers' own tag only marks the answer, and must eat the same whitespace as any block.
    template = re.sub(
        r"(\{%[-+]?\s*)(end)?generation\b", lambda tag: tag[1] + ("endif" if tag[2] else "if true"), template
    )
    values: dict[str, Any] = {f"{role}_token": token for role in _ROLES if (token := files.special_token(role))}
    values["messages"] = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    try:
        return environment.from_string(template).render(
            **values, add_generation_prompt=False, tools=None, documents=None
        )
    except Exception as error:  # A template can raise whatever Python does.
        raise TpuprepError(
            f"The chat template of {files.name} fails on a question and its answer: {str(error)[:200]}. "
            f"Save the model to a folder, and mend its {CHAT_TEMPLATE}."
        ) from None


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
