"""The columns that `tpuprep score` adds to a catalog."""

import pyarrow as pa

from beam_pipeline.rows.findings import OF_SCORE
from beam_pipeline.rows.table import TEXT

SCORES = ("score", "score_if_unrelated", "score_if_near_miss")
HEARD = "heard"
WRONG_TRANSCRIPT, WRONG_TRANSLATION = "wrong_transcript", "wrong_translation"


def score_columns(has_audio: bool) -> dict[str, pa.DataType]:
    return dict.fromkeys(SCORES, pa.float64()) | dict.fromkeys([OF_SCORE, *[HEARD] * has_audio], TEXT)
