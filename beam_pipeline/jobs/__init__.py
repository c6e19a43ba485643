"""A job is its readers, its checks and the parts of its `preprocessing_fn`. All five share one pipeline."""

from beam_pipeline.jobs.arrays import ArraysJob
from beam_pipeline.jobs.asr import AsrJob
from beam_pipeline.jobs.base import Job
from beam_pipeline.jobs.keywords import KeywordsJob
from beam_pipeline.jobs.speech_pairs import SpeechPairsJob
from beam_pipeline.jobs.translation import TranslationJob

JOB_TYPES: dict[str, type[Job]] = {
    "keywords": KeywordsJob,
    "translation": TranslationJob,
    "asr": AsrJob,
    "speech-pairs": SpeechPairsJob,
    "arrays": ArraysJob,
}
