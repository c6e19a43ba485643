"""One rank of `test_torch.py`. It saves the ids of its batches: `ranks.py DATASET FOLDER`."""

import json
import sys
from pathlib import Path

import accelerate
import torch

import tpuprep

accelerator = accelerate.Accelerator(cpu=True)
examples = tpuprep.load(sys.argv[1]).torch_dataset("train", strings=True)
options = {"collate_fn": examples.collate, "num_workers": 1}
share = {"host_index": accelerator.process_index, "host_count": accelerator.num_processes}
loaders = {
    "plain": accelerator.prepare(torch.utils.data.DataLoader(examples, 3, shuffle=True, **options)),
    "dealt": accelerator.prepare(
        torch.utils.data.DataLoader(examples, batch_sampler=examples.batch_sampler(4), **options)
    ),
    "shared": torch.utils.data.DataLoader(
        examples, batch_sampler=examples.batch_sampler(4, drop_remainder=False, **share), **options
    ),
}
seen = {name: [] for name in loaders}
for name, loader in loaders.items():
    for batch in loader:
        accelerator.wait_for_everyone()  # This would hang if one rank had more steps.
        seen[name] += filter(None, batch["id"])
Path(sys.argv[2], f"{accelerator.process_index}.json").write_text(json.dumps(seen))
