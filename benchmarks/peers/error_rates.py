"""Each clip's character error rate, with Whisper in batches by length on all cores. Usage: TABLE OUT MODEL"""

import csv
import os
import sys

import jiwer
import numpy as np
import soundfile
import transformers

table, output, name = sys.argv[1:]
with open(table, newline="") as file:
    rows = sorted(csv.DictReader(file), key=lambda row: os.path.getsize(row["path"]))
processor = transformers.AutoProcessor.from_pretrained(name)
model, errors = transformers.WhisperForConditionalGeneration.from_pretrained(name), []
for first in range(0, len(rows), 16):
    batch = rows[first : first + 16]
    given = processor([soundfile.read(row["path"])[0] for row in batch], sampling_rate=16_000, return_tensors="pt")
    heard = processor.batch_decode(model.generate(**given, language="en"), skip_special_tokens=True)
    errors += [jiwer.cer(row["text"].lower(), text.lower()) for row, text in zip(batch, heard, strict=True)]
np.save(output, errors)
