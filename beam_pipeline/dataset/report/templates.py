"""The pages of the reports, in which every value is escaped, and the clips that they play."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import soundfile

from beam_pipeline.dataset.report import words
from tpuprep.errors import counted


def filled(page: str, values: Mapping[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"number": "{:,}".format, "percent": "{:.1%}".format, "counted": counted}
    environment.filters |= {name: getattr(words, name) for name in ("short", "short_path", "direction", "duration")}
    return environment.get_template(page).render(values)


def playable(samples: np.ndarray, rate: int) -> str:
    soundfile.write(content := io.BytesIO(), np.clip(samples, -1, 1), rate, "PCM_16", format="WAV")
    return base64.b64encode(content.getvalue()).decode()
