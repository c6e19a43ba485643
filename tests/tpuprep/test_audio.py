import io
import re
import struct
import tracemalloc

import av
import numpy as np
import pytest
import scipy.io.wavfile
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import RATE, tone, write
from tests.media import decoded, encoded, pitch, reason, through_ffmpeg, video
from tpuprep import audio
from tpuprep.audio import BadAudio, Span, bulk, mp3

LOSSY = {
    "mp3": lambda samples: through_ffmpeg(samples, "mp3", "libmp3lame"),
    "m4a": lambda samples: through_ffmpeg(samples, "mp4", "aac"),
    "webm": lambda samples: through_ffmpeg(samples, "webm", "libopus"),
    "opus": lambda samples: through_ffmpeg(samples, "ogg", "libopus"),
    "vorbis": lambda samples: encoded(samples, 48_000, "OGG"),
}


@pytest.mark.parametrize(
    ("format", "subtype", "endian", "error"),
    [("WAV", "PCM_U8", "FILE", 1e-2), ("WAV", "ULAW", "FILE", 2e-2), ("FLAC", "PCM_24", "FILE", 1e-6)]
    + [
        ("WAV", subtype, endian, 1e-4)
        for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")
        for endian in ("LITTLE", "BIG")
    ]
    + [(format, "PCM_16", "FILE", 1e-4) for format in ("WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC")],
)
def test_lossless_formats_give_the_mean_of_the_channels(format, subtype, endian, error):
    stereo = np.stack([tone(), tone(hz=900)], 1)
    content = encoded(stereo, format=format, subtype=subtype, endian=endian)
    np.testing.assert_allclose(decoded(content), stereo.mean(1), atol=error)


@pytest.mark.parametrize("kind", LOSSY)
def test_lossy_formats_are_decoded_in_step_and_resampled(kind):
    samples = decoded(LOSSY[kind](tone(2, rate=48_000)))
    assert abs(len(samples) - 2 * RATE) < 400
    np.testing.assert_allclose(samples[2000:30_000], tone(2)[2000:30_000], atol=0.06)


def test_the_resampler_removes_what_the_new_rate_cannot_hold():
    samples = decoded(encoded(tone(rate=44_100) + tone(hz=9000, rate=44_100) / 2, 44_100, subtype="FLOAT"))
    np.testing.assert_allclose(samples[500:-500], tone()[500:-500], atol=1e-4)


def test_a_trimmed_clip_is_the_start_of_the_whole_one():
    content = encoded(np.random.default_rng(0).uniform(-0.5, 0.5, 3 * 44_100), 44_100)
    clip = audio.decode_bytes(content, RATE, RATE)
    assert clip.cut
    assert not audio.decode_bytes(content, RATE, 3 * RATE).cut
    np.testing.assert_allclose(clip.samples, decoded(content)[:RATE], atol=1e-6)


def test_an_mp3_without_a_length_header_is_decoded_to_its_end():
    burst = np.r_[np.random.default_rng(0).uniform(-0.5, 0.5, RATE), np.zeros(3 * RATE)]
    assert 4 * RATE <= len(decoded(through_ffmpeg(burst, "mp3", "libmp3lame", RATE, write_xing="0"))) < 4.2 * RATE


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFFFFF])
@pytest.mark.parametrize("subtype", ["PCM_16", "FLOAT"])
def test_a_size_that_was_never_filled_in_means_the_rest_of_the_file(size, subtype):
    clean = encoded(tone(), subtype=subtype)
    place, unknown = clean.index(b"data") + 4, struct.pack("<I", size)
    content = clean[:place] + unknown + clean[place + 4 :]
    np.testing.assert_array_equal(decoded(content), decoded(clean))
    np.testing.assert_array_equal(decoded(content[:4] + unknown + content[8:]), decoded(clean))


def test_chunks_around_the_samples_are_no_samples():
    clean = encoded(tone())
    content = clean[:12] + b"bext" + struct.pack("<I", 701) + bytes(702) + clean[12:] + b"LIST\4\0\0\0INFO"
    np.testing.assert_array_equal(decoded(content), decoded(clean))


@pytest.mark.parametrize(
    "kind", ["WAV", "WAV FLOAT", "WAV ULAW", "WAVEX", "RF64", "W64", "NIST", "FLAC", "AIFF", "AU", *LOSSY]
)
def test_a_file_that_was_cut_short_is_refused(kind):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 4 * 48_000)
    format, _, subtype = kind.partition(" ")
    content = LOSSY[kind](noise) if kind in LOSSY else encoded(noise, format=format, subtype=subtype or None)
    assert reason(content[: len(content) // 2]) in ("truncated", "corrupt")
    with pytest.raises(BadAudio):
        audio.measure(io.BytesIO(content[: len(content) // 2]), len(content) // 2, RATE)


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100])
@pytest.mark.parametrize("encoder", ["ffmpeg", "ffmpeg without a length header", "lame in stereo"])
def test_an_mp3_clip_has_ffmpegs_samples_and_is_measured_without_it(rate, encoder, monkeypatch):
    noise = np.random.default_rng(0).uniform(-0.4, 0.4, (600 * 1152 + 77, 2))
    content = encoded(noise, rate, "MP3") if "lame" in encoder else None
    content = content or through_ffmpeg(noise[:, 0], "mp3", "libmp3lame", rate, write_xing=f"{encoder == 'ffmpeg':d}")
    with av.open(io.BytesIO(content)) as file:
        expected = np.concatenate([frame.to_ndarray().mean(0) for frame in file.decode(audio=0)])
    monkeypatch.delattr(av, "open")
    np.testing.assert_array_equal(audio.decode_bytes(content, rate).samples, expected)
    np.testing.assert_array_equal(audio.decode_bytes(content, rate, 5000).samples, expected[:5000])
    monkeypatch.delattr(av, "CodecContext")
    for variant in (content, content + b"TAG" + bytes(125)):
        assert audio.measure(io.BytesIO(variant), len(variant), rate) == len(expected)


@pytest.mark.parametrize(
    "trailer",
    [
        bytes(3),
        bytes(1500),
        b"LYRICSBEGININD0000210000021LYRICS200" + b"TAG" + bytes(125),
        b"ID3\4\0\0\0\0\1\0" + bytes(128),
        bytes(200_000),
        b"\xff" * 5000,
        b"APETAGEX\xd0\7\0\0\x28\0\0\0" + bytes(24) + b"APETAGEX" + bytes(24),
    ],
    ids=["a few zeros", "many zeros", "lyrics", "ID3v2", "more zeros than audio", "ones", "APE"],
)
@pytest.mark.parametrize("write_xing", ["0", "1"])
def test_what_follows_a_whole_mp3_is_no_damage(trailer, write_xing):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 2 * 48_000)
    clean = through_ffmpeg(noise, "mp3", "libmp3lame", write_xing=write_xing)
    for span in (audio.WHOLE, audio.Span(1.5)):
        np.testing.assert_array_equal(decoded(clean + trailer, span), decoded(clean, span))


def by_ffmpeg(content):
    with av.open(io.BytesIO(content)) as file:
        return np.concatenate([frame.to_ndarray().mean(0) for frame in file.decode(audio=0)])


@pytest.mark.parametrize("write_xing", ["0", "1"])
@pytest.mark.parametrize("between", [b"", b"TAG" + bytes(125), b"ID3\4\0\0\0\0\1\0" + b"\xff\xfb\x90\0" * 32])
def test_joined_mp3s_give_the_samples_of_each_in_turn(write_xing, between, monkeypatch):
    monkeypatch.setattr(mp3, "READ_BYTES", 10_000)
    monkeypatch.setattr(mp3, "_LEAST_BYTES_WORTH_A_CACHE", 0)
    noises = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 3 * RATE))
    parts = [through_ffmpeg(noise, "mp3", "libmp3lame", RATE, write_xing=write_xing) for noise in noises]
    content, expected = between.join(parts), np.concatenate(list(map(by_ffmpeg, parts)))
    np.testing.assert_array_equal(decoded(content), expected)
    for start in (0.5, 2.5, 4.75):
        clip = audio.decode(io.BytesIO(content), len(content), RATE, None, Span(start, 1), lambda make: make())
        np.testing.assert_array_equal(clip.samples, expected[round(start * RATE) :][:RATE])


@pytest.mark.parametrize("subtype", ["PCM_16", "FLOAT", "ULAW"])
def test_a_chunk_of_odd_size_may_lack_its_padding(subtype):
    clean = encoded(tone(), subtype=subtype)
    place = clean.index(b"data")
    content = clean[:12] + b"note\3\0\0\0abc" + clean[12:place] + b"LIST\5\0\0\0INFOx" + clean[place:]
    content = content[:4] + struct.pack("<I", len(content) - 8) + content[8:]
    np.testing.assert_array_equal(decoded(content), decoded(clean))


@pytest.mark.parametrize(
    ("container", "codec", "rate"),
    [
        *(("3gp", "aac", RATE), ("asf", "wmav2", RATE), ("avi", "pcm_s16le", RATE)),
        *(("flv", "aac", 44_100), ("mpeg", "mp2", 48_000), ("mpegts", "aac", RATE), ("ac3", "ac3", 48_000)),
        *(("eac3", "eac3", 48_000), ("wv", "wavpack", RATE), ("tta", "tta", RATE), ("voc", "pcm_s16le", RATE)),
        ("mp2", "mp2", 48_000),
    ],
)
def test_the_formats_of_phones_cameras_and_windows_are_read(container, codec, rate):
    sound = np.r_[tone(11, 500, rate), tone(2, 1000, rate)]
    content = through_ffmpeg(sound, container, codec, rate, 64_000)
    assert len(whole := decoded(content)) == pytest.approx(13 * RATE, abs=0.2 * RATE)
    assert pitch(whole[RATE : 2 * RATE]) == 500
    segment = audio.decode(io.BytesIO(content), len(content), RATE, None, Span(11.5, 1), lambda make: make()).samples
    assert pitch(segment) == 1000


def test_amr_has_the_samples_of_ffmpeg():
    packets = np.random.default_rng(0).integers(0, 256, (50, 32), np.uint8)
    packets[:, 0] = 0x3C  # 20 ms at 12.2 kbit/s. FFmpeg has no encoder for it.
    content = b"#!AMR\n" + packets.tobytes()
    np.testing.assert_array_equal(audio.decode_bytes(content, 8000).samples, by_ffmpeg(content))


@pytest.mark.parametrize("container", ["matroska", "mp4", "mpegts"])
def test_a_video_s_sound_keeps_the_times_of_its_picture(container):
    content = video(container, [{2: tone(10, 500), 13: tone(2, 1000)} if container != "mp4" else {2: tone(13, 500)}])
    for cache in (None, lambda make: make()):
        heard = {
            start: audio.decode(io.BytesIO(content), len(content), RATE, None, Span(start, 0.5), cache).samples
            for start in (1.3, 2.2, 11.3, 12.3, 13.2, 14.3)
        }
        expected = [0, 500, 500, 0, 1000, 1000] if container != "mp4" else [0, 500, 500, 500, 500, 500]
        assert [pitch(samples) for samples in heard.values()] == expected


def test_the_track_is_the_one_that_is_asked_for_or_the_only_default():
    tracks = [{0: tone(1, 3000)}, {0: tone(1, 500)}]
    content = video("matroska", tracks, languages=["ger", "eng"], defaults=[2])
    assert pitch(decoded(content)) == 500
    assert pitch(decoded(content, Span(track=1))) == 3000
    assert reason(content, Span(track=3)) == "no_track"
    assert reason(encoded(tone()), Span(track=2)) == "no_track"
    with pytest.raises(BadAudio, match=r"tracks 1 \(ger\), 2 \(eng\), and not one default. Choose with --track"):
        decoded(video("matroska", tracks, languages=["ger", "eng"], defaults=[1, 2]))


@pytest.mark.parametrize("write_xing", ["0", "1"])
def test_an_mp3_whose_end_has_become_zeros_is_refused(write_xing):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 2 * 48_000)
    content = through_ffmpeg(noise, "mp3", "libmp3lame", write_xing=write_xing)
    assert reason(content[: len(content) // 2].ljust(len(content), b"\0")) in ("truncated", "corrupt")


def test_an_mp3_that_ffmpeg_cannot_decode_whole_is_refused():
    content, refused = LOSSY["mp3"](np.random.default_rng(0).uniform(-0.5, 0.5, 48_000)), 0
    for place in range(2000, len(content) - 1000, 53):
        damaged = content[:place] + b"\xff" * 40 + content[place + 40 :]
        try:
            with av.open(io.BytesIO(damaged)) as file:
                list(file.decode(audio=0))
        except av.FFmpegError:
            refused += 1
            assert reason(damaged) == "corrupt"
    assert refused > 20


@pytest.mark.parametrize("kind", ["opus", "vorbis"])
@pytest.mark.parametrize("samples", [60_000, 600_000])
def test_damage_to_any_page_of_an_ogg_file_is_found(kind, samples):
    content = LOSSY[kind](np.random.default_rng(0).uniform(-0.5, 0.5, samples))
    ends = [*(match.start() for match in re.finditer(b"OggS", content)), len(content)][3:]
    assert len(ends) > 1
    for end in ends:
        assert reason(content[: end - 60] + bytes(50) + content[end - 10 :]) in ("corrupt", "truncated")
    assert reason(content[: ends[0]] + bytes(70_000)) == "truncated"


@pytest.mark.parametrize("kind", ["opus", "vorbis"])
def test_ogg_streams_that_follow_each_other_are_all_read(kind):
    samples = decoded(LOSSY[kind](tone(2, rate=48_000)) + LOSSY[kind](tone(1, rate=48_000)))
    assert len(samples) == pytest.approx(3 * RATE, abs=400)


def test_opus_gives_the_samples_of_libsndfile():
    content = LOSSY["opus"](np.random.default_rng(0).uniform(-0.5, 0.5, 4 * 48_000))
    expected = soundfile.read(io.BytesIO(content))[0]
    np.testing.assert_allclose(audio.decode_bytes(content, 48_000).samples, expected, atol=1e-5)


def signals():
    """What makes a FLAC encoder choose each of its codings: constant, verbatim, predicted, wasted bits, mid-side."""
    random = np.random.default_rng(0)
    noise, smooth = random.integers(-32768, 32768, 9000), (32767 * np.sin(np.arange(30_001) ** 1.2 / 90)).astype(int)
    voiced = smooth // 2 + random.integers(-40, 40, len(smooth))
    left = np.concatenate([np.full(5000, -32768), noise, smooth, voiced, voiced & ~0xFF]).astype(np.int16)
    return [left[:, None], np.stack([left, left // 2], 1), np.stack([left, ~left], 1), left[:17, None]]


def ffmpeg_flac(samples, level):
    file, layout = io.BytesIO(), "mono" if samples.shape[1] == 1 else "stereo"
    with av.open(file, "w", format="flac") as output:
        stream = output.add_stream("flac", RATE, {"compression_level": str(level)}, layout=layout, format="s16")
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s16", layout)
        frame.sample_rate, frame.pts = RATE, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.mark.parametrize("level", [0, 5, 8, 12])
def test_flac_is_lossless_for_two_encoders(level):
    for samples in signals():
        for content in (encoded(samples, format="FLAC", compression_level=level / 12), ffmpeg_flac(samples, level)):
            for channel, column in enumerate(samples.T, 1):
                np.testing.assert_array_equal(decoded(content, Span(channel=channel)), column / 32768)
            np.testing.assert_array_equal(decoded(content, Span(may_cancel=True)), samples.mean(1) / 32768)


def test_a_flac_with_a_changed_byte_is_refused_or_unharmed():
    samples = signals()[0]
    content, refused = encoded(samples, format="FLAC"), 0
    places = range(content.index(b"\xff\xf8", 42), len(content), 401)
    for place in places:
        try:
            found = audio.decode_bytes(content[:place] + bytes([content[place] ^ 0x10]) + content[place + 1 :], RATE)
        except BadAudio:
            refused += 1
        else:
            np.testing.assert_array_equal(found.samples, samples[:, 0] / 32768)
    assert refused > 0.9 * len(places)


def test_each_kind_of_bad_file_has_its_reason():
    assert reason(b"") == reason(encoded(tone(0))) == "empty"
    assert reason(b"<html>Not Found</html>") == reason(b"#EXTM3U\nfile:///etc/hosts\n") == "not_audio"
    for value in (np.nan, np.inf, 1e30):
        assert reason(encoded(np.r_[tone(), value], subtype="FLOAT")) == "not_finite"


def test_limits_are_judged_from_the_header():
    with pytest.raises(BadAudio, match="limit is 2.1 GB"):
        audio.decode(io.BytesIO(encoded(tone())), 3 << 30, RATE)
    with pytest.raises(BadAudio, match="limit of 3,600 s"):
        audio.decode_bytes(encoded(np.zeros(361_000), 100), RATE, RATE)


def test_channels_that_cancel_are_refused_and_one_of_them_can_be_had():
    for gain in (-1, -0.9):
        content = encoded(np.stack([tone(), gain * tone()], 1))
        assert reason(content) == "channels_cancel"
        np.testing.assert_allclose(decoded(content, Span(channel=2)), gain * tone(), atol=1e-4)
    assert reason(content, Span(channel=3)) == "no_channel"
    one_of_eight = np.pad(tone()[:, None], [(0, 0), (0, 7)])
    np.testing.assert_allclose(decoded(encoded(one_of_eight)), tone() / 8, atol=1e-4)
    assert not decoded(encoded(np.zeros((99, 2)))).any()


def test_a_long_recording_of_many_channels_is_measured_in_little_memory():
    content = encoded(np.zeros((200 * RATE, 8), np.int16), format="FLAC")  # 100 MB as floats.
    tracemalloc.start()
    length = audio.measure(io.BytesIO(content), len(content), RATE, thorough=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == 200 * RATE
    assert peak < 20e6


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 255)), max_size=4), st.integers(0, 400))
def test_a_damaged_header_gives_samples_or_a_reason(changes, length):
    content = bytearray(encoded(tone(0.01)))
    for place, value in changes:
        content[place] = value
    try:
        samples = audio.decode_bytes(bytes(content[:length]), RATE, RATE).samples
    except BadAudio as error:
        assert error.reason in ("empty", "not_audio", "truncated", "corrupt", "not_finite", "too_large")
    else:
        assert samples.dtype == np.float32
        assert len(samples)
        assert np.isfinite(samples).all()


def test_the_bulk_reader_takes_only_plain_files_and_agrees_with_decode(tmp_path):
    clean = encoded(tone())
    contents = [clean, clean[:9000], b"", encoded(tone(0.3)), encoded(tone(), 8000), encoded(tone(), subtype="PCM_24")]
    contents += [clean + b"LIST", encoded(tone(1.001)), clean[:44], clean[:20]]
    paths = [str(write(tmp_path / f"[{number}]*.wav", content)) for number, content in enumerate(contents)]
    plain, clips = bulk.read_plain_wavs([*paths, str(tmp_path / "gone.wav"), str(tmp_path)], RATE, RATE)
    assert plain.tolist() == [True, False, False, True] + [False] * 8
    for clip, content in zip(clips.numpy(), (contents[0], contents[3]), strict=True):
        np.testing.assert_array_equal(clip, decoded(content))


@given(st.lists(st.integers(0, 3000), max_size=5))
def test_joined_clips_are_aligned_for_tensorflow_and_outlive_their_arrays(lengths):
    clips = bulk.joined([np.arange(length, dtype=np.float32) for length in lengths])
    bulk.joined([np.full(length, -1, np.float32) for length in lengths])  # Would take the memory, were it freed.
    assert (clips + 1).to_list() == [list(range(1, length + 1)) for length in lengths]
    assert not sum(lengths) or np.asarray(clips.values).ctypes.data % 64 == 0


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
def test_every_real_format_matches_an_independent_decoder(corpora):
    paths = [path for path in (corpora / "audio_formats").rglob("*") if path.suffix not in ("", ".txt")]
    assert len(paths) == 35
    for path in paths:
        try:
            expected, rate = soundfile.read(path, always_2d=True)
        except soundfile.LibsndfileError:
            rate, integers = scipy.io.wavfile.read(path)
            expected = integers / 2.0**63
        np.testing.assert_allclose(
            audio.decode_bytes(path.read_bytes(), rate).samples, expected.mean(1), atol=1e-6, err_msg=path.name
        )
