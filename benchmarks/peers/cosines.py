"""The cosine of each pair, with sentence-transformers on all cores. Usage: TABLE OUT MODEL"""

import csv
import sys

import numpy as np
from sentence_transformers import SentenceTransformer

table, output, name = sys.argv[1:]
with open(table, newline="") as file:
    rows = list(csv.DictReader(file))
model = SentenceTransformer(name)
sides = [
    model.encode([row[side] for row in rows], batch_size=64, normalize_embeddings=True) for side in ("source", "target")
]
np.save(output, (sides[0] * sides[1]).sum(1))
