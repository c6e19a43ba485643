"""Every setting, declared once, in a file for each job. Flags, YAML keys, checks and docs/options.md follow from here.

Nothing here imports Beam, TensorFlow or NumPy, so that `tpuprep --help` answers at once.
"""

from beam_pipeline.settings.arrays import ArraysSettings
from beam_pipeline.settings.asr import AsrSettings
from beam_pipeline.settings.audio import AudioSettings
from beam_pipeline.settings.base import Settings
from beam_pipeline.settings.keywords import KeywordsSettings
from beam_pipeline.settings.speech_pairs import SpeechPairsSettings
from beam_pipeline.settings.translation import TranslationSettings

JOBS: dict[str, type[Settings]] = {
    kind.job: kind
    for kind in (KeywordsSettings, TranslationSettings, AsrSettings, SpeechPairsSettings, AudioSettings, ArraysSettings)
}
