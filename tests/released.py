"""The raw examples of the datasets in tests/formats."""

import numpy as np

TIME = np.arange(3200)
CLIP = (0.5 * np.sin(TIME * 0.2) * np.hanning(3200)).astype(np.float32)
V1 = {
    "keywords": {"waveform": [CLIP], "label": ["low"]},
    "translation": {"source": ["the  cat zebra"], "target": ["A DOG"]},
    "asr": {"waveform": [CLIP], "transcript": ["a cat"]},
    "speech-pairs": {"source_waveform": [CLIP], "target_waveform": [CLIP[:2000]]},
    "arrays": {"x": np.ones((1, 5, 2)), "y": [2], "m": np.ones((1, 5))},
}
V2 = {"whisper": V1["asr"], "ctc": V1["asr"], "t5": V1["translation"], "waveforms": V1["keywords"]}
V2["languages"] = V1["translation"] | {"target_language": ["fr"]}
V3 = {"compact": V1["asr"], "multi-label": {"waveform": [CLIP], "label": ["low;odd"]}, "decoder": V1["translation"]}
RAW = {f"v{number}/{name}": raw for number, jobs in ((1, V1), (2, V2), (3, V3)) for name, raw in jobs.items()}
