"""whisper-tiny on its own extractor's features, and on given ones. Usage: CORPUS FEATURES.npz"""

import sys
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers

MODEL = "openai/whisper-tiny"
processor = transformers.WhisperProcessor.from_pretrained(MODEL)
model = transformers.WhisperForConditionalGeneration.from_pretrained(MODEL)
given, paths, same = np.load(sys.argv[2]), sorted(Path(sys.argv[1]).rglob("*.flac")), 0
for first in range(0, len(paths), 16):
    some = paths[first : first + 16]
    own = processor(
        [soundfile.read(path)[0] for path in some], sampling_rate=16_000, return_tensors="pt"
    ).input_features
    ours = torch.from_numpy(np.stack([given[path.stem].T for path in some]))
    texts = [
        processor.batch_decode(model.generate(features, language="en"), skip_special_tokens=True)
        for features in (own, ours)
    ]
    same += sum(theirs == mine and bool(mine.strip()) for theirs, mine in zip(*texts, strict=True))
print(f"{same} of {len(paths)} transcripts are the same. The last: {texts[1][-1]}")
sys.exit(same != len(paths))
