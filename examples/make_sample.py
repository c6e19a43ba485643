"""Writes a small corpus for the demo: four made-up "words", whistled by twenty "speakers".

Usage: python examples/make_sample.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import soundfile

RATE = 16_000
# Each word is a melody: its pitch at the start, the middle and the end.
WORDS = {"up": (1, 1.5, 2), "down": (2, 1.5, 1), "hill": (1, 2, 1), "valley": (2, 1, 2)}


def main(folder: Path) -> None:
    if folder.exists():
        print(f"{folder} is already there.")
        return
    random = np.random.default_rng(0)
    for speaker in range(20):
        pitch = random.uniform(400, 1200)
        for word, melody in WORDS.items():
            (folder / word).mkdir(parents=True, exist_ok=True)
            for take in range(5):
                time = np.linspace(0, 1, int(RATE * random.uniform(0.5, 1)))
                phase = 2 * np.pi * np.cumsum(pitch * np.interp(time, (0, 0.5, 1), melody)) / RATE
                sound = 0.4 * np.sin(np.pi * time) * np.sin(phase) + random.normal(0, 0.01, len(time))
                soundfile.write(folder / word / f"{speaker:02}_nohash_{take}.wav", sound, RATE)
    print(f"Wrote 400 clips to {folder}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
