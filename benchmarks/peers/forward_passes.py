"""A CTC model's forward passes over the start of a recording, 16 s at a time on all cores. Usage: FILE MODEL SECONDS"""

import sys

import soundfile
import torch
import transformers

recording, name, seconds = sys.argv[1:]
model = transformers.AutoModelForCTC.from_pretrained(name)
print("Loaded", flush=True)
with torch.inference_mode():
    for block in soundfile.blocks(recording, 16 * 16_000, frames=int(seconds) * 16_000, dtype="float32"):
        if len(block) > 1600:
            model(torch.from_numpy(block)[None])
