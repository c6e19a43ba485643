"""Independent references that several tests share."""

import unicodedata

import librosa
import numpy as np

from tests.helpers import RATE


def librosa_logmel(clip):
    power = librosa.feature.melspectrogram(y=clip, sr=RATE, n_fft=400, hop_length=160, n_mels=80, center=False)
    return np.log(power + 1e-6).T


def normalised(sentence):
    return " ".join(unicodedata.normalize("NFC", sentence).split())
