"""Writers of corpora as they ship. Each takes a `random.Random`, a folder and utterances, and may return the input."""

import collections
import gzip
import io
import json
import tarfile
from typing import NamedTuple

import datasets
import numpy as np
import soundfile
import webdataset
import yaml

from tests.helpers import RATE, write

SPLITS = {
    "train": "train",
    "train-clean-100": "train",
    "train_nodev": "train",
    "dev": "validation",
    "test": "test",
    "devtest": "devtest",
    "test_other": "test_other",
    "train_dev": "train_dev",
    "challenge": "challenge",
}
USUAL = ("train", "dev", "test")
NAMED = tuple(name for name in SPLITS if name != "challenge")
WORDS = ["null", "text", "label", "train", "007", "it's", '"so"', "a,b", "x;y", "été", "语音", "<b>", "&", "#1", "path"]


def by(examples, key):
    found = collections.defaultdict(list)
    for example in examples:
        found[key(example)].append(example)
    return found.items()


SECONDS = 0.1
datasets.disable_progress_bars()


class Utterance(NamedTuple):
    number: int
    group: int
    subset: str
    text: str

    @property
    def sound(self):
        return 0.5 * np.sin(np.arange(round(SECONDS * RATE)) * (0.01 + self.number / 500))

    @property
    def flac(self):
        soundfile.write(file := io.BytesIO(), self.sound, RATE, format="FLAC")
        return file.getvalue()


def lines(path, texts):
    content = "".join(f"{text}\n" for text in texts).encode()
    return write(path, gzip.compress(content) if path.suffix == ".gz" else content)


def tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, content in members:
            content = content.encode() if isinstance(content, str) else content
            (info := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


def talks(utterances, path_of, key=lambda utterance: (utterance.subset, utterance.group), **options):
    """Writes a recording for each group, after a second of silence, and gives its key and its (start, utterance)."""
    for name, some in by(utterances, key):
        write(path_of(*name), np.concatenate([np.zeros(RATE), *(utterance.sound for utterance in some)]), **options)
        yield name, [(round(1 + number * SECONDS, 3), utterance) for number, utterance in enumerate(some)]


def hub_dataset(some, **more):
    """`datasets` would need PyTorch to encode audio, so it is given the Arrow table that it would make."""
    audio = [{"bytes": utterance.flac, "path": f"/gone/{utterance.number}.flac"} for utterance in some]
    columns = {"file": [clip["path"] for clip in audio], "audio": audio, "text": [utterance.text for utterance in some]}
    plain = datasets.Dataset.from_dict(columns | {name: values for name, (values, _) in more.items()})
    features = plain.features | {"audio": datasets.Audio(decode=False)} | {n: kind for n, (_, kind) in more.items()}
    return plain.cast(datasets.Features(features))


def hub_parquet(draw, root, utterances):
    (root / "data").mkdir(parents=True)
    write(root / "README.md", "A corpus")
    write(root / "requirements.txt", "datasets")
    for subset, some in by(utterances, lambda utterance: utterance.subset):
        for number in range(count := min(draw.choice([1, 3]), len(some))):
            path = root / f"data/{subset}-{number:05}-of-{count:05}.parquet"
            hub_dataset(some[number::count]).to_parquet(path, batch_size=draw.choice([2, 100]))


def saved_arrow(draw, root, utterances):
    splits = {subset: hub_dataset(some) for subset, some in by(utterances, lambda utterance: utterance.subset)}
    datasets.DatasetDict(splits).save_to_disk(
        root, num_shards={name: min(2, len(members)) for name, members in splits.items()}
    )
    write(root / "train/cache-0123.arrow", b"left by map")


def web_shards(draw, root, utterances):
    root.mkdir()
    suffix, as_json = draw.choice([".tar", ".tar.gz"]), draw.random() < 0.5
    for number, ((subset, _), some) in enumerate(by(utterances, lambda utterance: (utterance.subset, utterance.group))):
        with webdataset.TarWriter(str(root / f"{subset}-{number:06}{suffix}")) as shard:
            for utterance in some:
                text = {"json": {"text": utterance.text, "start": 9, "end": 11}} if as_json else {"txt": utterance.text}
                shard.write({"__key__": f"talks/{utterance.number}", "flac": utterance.flac, **text})


def scattered_wenet_shards(draw, root, utterances):
    for (subset, group), some in by(utterances, lambda utterance: (utterance.subset, utterance.group)):
        members = [
            (f"u.{utterance.number}.{kind}", content)
            for utterance in some
            for kind, content in (("wav", utterance.flac), ("txt", utterance.text))
        ]
        tar(root / subset / f"shards_{group:09}{draw.choice(['.tar', '.tar.gz'])}", draw.sample(members, len(members)))


def nemo_tarred(draw, root, utterances):
    for subset, some in by(utterances, lambda utterance: utterance.subset):
        rows = []
        for (_, group), timed in talks(some, lambda *_: root / "talk.flac"):
            tar(root / subset / f"audio_{group}.tar", [(f"_talks_{group}.flac", (root / "talk.flac").read_bytes())])
            for number, (start, utterance) in enumerate(timed):
                name = f"_talks_{group}{f'-sub{number}' * bool(number)}.wav"
                rows.append(
                    {
                        "audio_filepath": name,
                        "offset": start,
                        "duration": SECONDS,
                        "text": utterance.text,
                        "shard_id": group,
                    }
                )
        lines(root / subset / "tarred_audio_manifest.json", map(json.dumps, rows))


def _recording(name, channels=(0,)):
    source = {"type": "file", "channels": list(channels), "source": f"audio/{name}.flac"}
    return {"id": name, "sources": [source], "sampling_rate": RATE, "num_samples": 1, "duration": 1}


def _supervision(utterance, start, recording):
    return {
        "id": f"s.{utterance.number}",
        "recording_id": recording,
        "start": start,
        "duration": SECONDS,
        "channel": 0,
        "text": utterance.text,
    }


def lhotse_supervisions(draw, root, utterances):
    for subset, some in by(utterances, lambda utterance: utterance.subset):
        timed = dict(talks(some, lambda subset, group: root / f"audio/{subset}{group}.flac"))
        lines(root / f"manifests/c_recordings_{subset}.jsonl.gz", (json.dumps(_recording(f"{a}{b}")) for a, b in timed))
        said = [
            _supervision(utterance, start, f"{a}{b}") for (a, b), each in timed.items() for start, utterance in each
        ]
        lines(root / f"manifests/c_supervisions_{subset}.jsonl.gz", map(json.dumps, draw.sample(said, len(said))))


def _cut(name, timed):
    said = [_supervision(utterance, round(start - 1, 3), name) for start, utterance in timed]
    return {"id": f"cut.{name}", "start": 1, "duration": len(timed) * SECONDS, "channel": 0, "supervisions": said} | {
        "recording": _recording(name),
        "type": "MonoCut",
    }


def lhotse_cuts(draw, root, utterances):
    for subset, some in by(utterances, lambda utterance: utterance.subset):
        timed = talks(some, lambda subset, group: root / f"audio/{subset}{group}.flac")
        write(root / f"c_cuts_{subset}.json", json.dumps([_cut(f"{a}{b}", each) for (a, b), each in timed], indent=1))


def lhotse_shar(draw, root, utterances):
    for (subset, group), some in by(utterances, lambda utterance: (utterance.subset, utterance.group)):
        cuts = [_cut(f"{utterance.number}", [(1, utterance)]) for utterance in some]
        lines(root / subset / f"cuts.{group:06}.jsonl.gz", map(json.dumps, cuts))
        members = [
            (f"cut.{utterance.number}.{kind}", content)
            for utterance in some
            for kind, content in (("flac", utterance.flac), ("json", "{}"))
        ]
        tar(root / subset / f"recording.{group:06}.tar", members)


def ted_lium(draw, root, utterances):
    for (subset, group), timed in talks(utterances, lambda a, b: root / f"{a}/sph/Talk_{b}.sph", format="NIST"):
        said = [
            f"Talk_{group} 1 S {start} {start + SECONDS:.3f} <o,f0,male> {utterance.text} (Talk_{group}-{start})"
            for start, utterance in timed
        ]
        lines(root / f"{subset}/stm/Talk_{group}.stm", [";; A comment", *said])


def subtitles(draw, root, utterances):
    def clock(seconds, mark):
        return f"00:{seconds // 60:02.0f}:{seconds % 60:06.3f}".replace(".", mark)

    for (subset, group), timed in talks(utterances, lambda a, b: root / f"{a}/talk.{b}.flac"):
        suffix, mark, head = draw.choice([(".srt", ",", []), (".en.vtt", ".", ["WEBVTT", "", "NOTE by a model", ""])])
        for number, (start, utterance) in enumerate(timed, 1):
            text = utterance.text.replace("&", "&amp;").replace("<", "&lt;").replace(" ", "\n", 1)
            head += [f"{number}", f"{clock(start, mark)} --> {clock(start + SECONDS, mark)}", f"<i>{text}</i>", ""]
        lines(root / f"{subset}/talk.{group}{suffix}", head)


def sidecars(draw, root, utterances):
    for utterance in utterances:
        clip = write(root / f"{utterance.subset}/{utterance.group}/u{utterance.number}.flac", utterance.flac)
        lines(clip.with_suffix(draw.choice([".txt", ".lab"])), [utterance.text])


def audacity(draw, root, utterances):
    for (subset, group), timed in talks(utterances, lambda a, b: root / f"{a}/take.{b}.flac"):
        lines(
            root / f"{subset}/take.{group}.txt",
            (f"{at:f}\t{at + SECONDS:f}\t{utterance.text}" for at, utterance in timed),
        )


def gigaspeech(draw, root, utterances):
    sizes, audios = {"train": ["{XL}", "{XS}"], "dev": ["{DEV}"], "test": ["{TEST}"]}, []
    for (subset, group), timed in talks(utterances, lambda a, b: root / f"audio/{a}/{b}.opus", format="FLAC"):
        segments = [
            {"sid": f"S{utterance.number}", "speaker": "N/A", "begin_time": start, "end_time": start + SECONDS}
            | {"text_tn": utterance.text.replace(".", " <PERIOD>"), "subsets": sizes[subset]}
            for start, utterance in timed
        ]
        audios.append({"aid": group, "path": f"audio/{subset}/{group}.opus", "segments": segments})
    write(root / "GigaSpeech.json", json.dumps({"dataset": "GigaSpeech", "audios": audios}))


def must_c(draw, root, utterances):
    for subset, some in by(utterances, lambda utterance: utterance.subset):
        folder = root / f"de-en/data/{subset}"
        timed = [
            (key, *members)
            for key, each in talks(some, lambda _, b, at=folder: at / f"wav/ted_{b}.flac")
            for members in each
        ]
        listed = [
            {"wav": f"ted_{key[1]}.wav", "offset": start, "duration": SECONDS, "speaker_id": "spk.1"}
            for key, start, _ in timed
        ]
        write(folder / f"txt/{subset}.yaml", yaml.dump(listed, default_flow_style=None))
        lines(folder / f"txt/{subset}.de", (utterance.text for *_, utterance in timed))
        lines(folder / f"txt/{subset}.en", (utterance.text.upper() for *_, utterance in timed))


def mls(draw, root, utterances):
    suffix = draw.choice(["flac", "opus"])
    for subset, some in by(utterances, lambda utterance: utterance.subset):
        for utterance in some:
            write(
                root
                / f"mls_polish/{subset}/audio/{utterance.group}/7/{utterance.group}_7_{utterance.number:06}.{suffix}",
                utterance.flac,
            )
        lines(
            root / f"mls_polish/{subset}/transcripts.txt",
            (f"{utterance.group}_7_{utterance.number:06}\t{utterance.text}" for utterance in some),
        )


def fleurs(draw, root, utterances):
    is_packed = draw.random() < 0.5
    for subset, some in by(utterances, lambda utterance: utterance.subset):
        lines(
            root / f"en_us/{subset}.tsv",
            (f"7\t{utterance.number}.wav\t{utterance.text}\tnormal\tn |\t1600\tMALE" for utterance in some),
        )
        members = [(f"{subset}/{utterance.number}.wav", utterance.flac) for utterance in reversed(some)]
        if is_packed:
            tar(root / f"en_us/audio/{subset}.tar.gz", members)
        if not is_packed:
            for name, content in members:
                write(root / "en_us/audio" / name, content)


def voxpopuli(draw, root, utterances):
    header = "id\traw_text\tnormalized_text\tspeaker_id\tsplit\tgender\tis_gold_transcript\taccent"
    for subset, some in by(utterances, lambda utterance: utterance.subset):
        names = [f"{2009 + utterance.group}0101-0900-en_10:1.{utterance.number}" for utterance in some]
        for name, utterance in zip(names, some, strict=True):
            write(root / f"transcribed_data/en/{name[:4]}/{name}.ogg", utterance.flac)
        rows = [
            f"{name}\t\t{utterance.text}\t{utterance.group}\t{subset}\tmale\tTrue\tNone"
            for name, utterance in zip(names, some, strict=True)
        ]
        lines(root / f"transcribed_data/en/asr_{subset}.tsv", [header, *rows])


def _common_voice_clips(folder, utterances):
    return {
        utterance: write(folder / f"common_voice_fr_{utterance.number}.mp3", utterance.flac).name
        for utterance in utterances
    }


def covost_joined(draw, root, utterances):
    names = _common_voice_clips(root / "clips", utterances)
    said = [f"c{utterance.group}\t{name}\t{utterance.text}\t2" for utterance, name in reversed(names.items())]
    lines(root / "validated.tsv", ["client_id\tpath\tsentence\tup_votes", *said])
    splits = {
        utterance: draw.choice(["train", "train_covost"]) if utterance.subset == "train" else utterance.subset
        for utterance in names
    }
    rows = [f"{name}\t{utterance.text.upper()}\t{splits[utterance]}" for utterance, name in names.items()]
    lines(root / "covost_v2.fr_en.tsv", ["path\ttranslation\tsplit", *rows])


def covost_by_split(draw, root, utterances):
    for subset, some in by(utterances, lambda utterance: utterance.subset):
        names = _common_voice_clips(root / "clips", some)
        rows = [
            f"{name}\t{utterance.text}\t{utterance.text.upper()}\tc".replace('"', '\\"')
            for utterance, name in names.items()
        ]
        lines(root / f"covost_v2.fr_en.{subset}.tsv", ["path\tsentence\ttranslation\tclient_id", *rows])


def spontaneous(draw, root, utterances):
    names = _common_voice_clips(folder := root / "sps-corpus-1.0-sco/audios", utterances)
    rows = [
        f"c\t{utterance.number}\t{name}\t100\tWhy?\t{utterance.text}\t{utterance.subset}"
        for utterance, name in names.items()
    ]
    header = "client_id\taudio_id\taudio_file\tduration_ms\tprompt\ttranscription\tsplit"
    lines(folder.parent / "ss-corpus-sco.tsv", [header, *rows])
    lines(folder.parent / "ss-reported-audios-sco.tsv", [header])


EVERY, UNHYPHENATED = tuple(SPLITS), tuple(name for name in SPLITS if "-" not in name)
# Each writer's reader, and the names of subsets that it can hold.
SPEECH = {
    hub_parquet: ("datasets", EVERY),
    saved_arrow: ("datasets", UNHYPHENATED),
    web_shards: ("webdataset", EVERY),
    scattered_wenet_shards: ("webdataset", EVERY),
    nemo_tarred: ("nemo-tarred", EVERY),
    **dict.fromkeys((lhotse_supervisions, lhotse_cuts, lhotse_shar), ("lhotse", EVERY)),
    ted_lium: ("stm", EVERY),
    subtitles: ("subtitles", EVERY),
    sidecars: ("sidecars", EVERY),
    audacity: ("audacity", EVERY),
    gigaspeech: ("gigaspeech", USUAL),
    must_c: ("must-c", EVERY),
    mls: ("mls", NAMED),
    fleurs: ("fleurs", USUAL),
    voxpopuli: ("voxpopuli", USUAL),
    covost_joined: ("covost", EVERY),
    covost_by_split: ("covost", UNHYPHENATED),
    spontaneous: ("spontaneous-speech", EVERY),
}
