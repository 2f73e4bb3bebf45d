import os
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from edgeasd.audio.batch import PART_WINDOWS, Work, map_files
from edgeasd.audio.files import find_audio, header, read_blocks, read_windows
from edgeasd.audio.framing import Framing
from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import pump

SOUND = pump(2.5, seed=7)
SECOND = Framing(1)


def samples_of(path):
    return np.concatenate([window.samples for window in read_windows(path, SECOND)])


def write(path, samples=SOUND, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(os.fsencode(path), samples, 16_000, **{"format": "WAV"} | options)
    return path


@pytest.mark.parametrize(
    ("container", "subtype", "step"),
    [
        ("WAV", "PCM_U8", 2**-7),
        ("WAV", "PCM_16", 2**-15),
        ("WAV", "PCM_24", 2**-22),
        ("WAV", "PCM_32", 2**-22),
        ("WAV", "DOUBLE", 2**-22),
        ("WAVEX", "PCM_24", 2**-22),
        ("RF64", "PCM_16", 2**-15),
        ("FLAC", "PCM_24", 2**-22),
    ],
)
def test_every_encoding_gives_the_same_sound(tmp_path, container, subtype, step):
    clean = samples_of(write(tmp_path / "clean.wav", subtype="FLOAT"))
    other = samples_of(write(tmp_path / "other.wav", format=container, subtype=subtype))
    np.testing.assert_allclose(other, clean, atol=step)


def with_data_size(path, size):
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"data") + 4, size)
    path.write_bytes(data)
    return path


def test_a_killed_recorders_file_is_read_to_its_end(tmp_path):
    killed = with_data_size(write(tmp_path / "killed.wav"), 0x7FFFFFFF)
    np.testing.assert_array_equal(samples_of(killed), samples_of(write(tmp_path / "clean.wav")))


@pytest.mark.parametrize("size", [0, 30_000])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
def test_a_file_whose_header_states_too_little_is_read_to_its_end(tmp_path, subtype, size):
    clean = write(tmp_path / "clean.wav", subtype=subtype)
    stale = with_data_size(write(tmp_path / "stale.wav", subtype=subtype), size)
    np.testing.assert_array_equal(samples_of(stale), samples_of(clean))
    assert header(stale) == header(clean)


@pytest.mark.parametrize("container", ["RF64", "AIFF"])
def test_sound_past_the_stated_end_of_other_containers_is_read(tmp_path, container):
    clean = write(tmp_path / "clean", format=container)
    start = write(tmp_path / "stale", SOUND[:8_000], format=container).read_bytes()
    (tmp_path / "stale").write_bytes(start + clean.read_bytes()[len(start) :])
    np.testing.assert_array_equal(samples_of(tmp_path / "stale"), samples_of(clean))


NOTE = b"note" + struct.pack("<I", 5) + b"pump1\0"


@pytest.mark.parametrize("tail", [NOTE, 2 * NOTE, b"TAG" + 125 * b"x", b"ID3\4\0" + 900 * b"x", bytes(9_000)])
def test_tags_and_unused_space_after_the_sound_are_not_played(tmp_path, tail):
    path = write(tmp_path / "tagged.wav")
    path.write_bytes(path.read_bytes() + tail)
    assert sum(len(block.samples) for block in read_blocks(path)) == len(SOUND)


@pytest.mark.parametrize("tail", [b"", NOTE])
def test_a_wav_past_4_gib_is_read_to_its_end(tmp_path, tail):
    """Its size has wrapped around. The middle is a hole, which takes no space."""
    path = write(tmp_path / "long.wav")
    data = path.read_bytes()
    with path.open("r+b") as file:
        file.seek(2**32 + 44)
        file.write(data[44:] + tail)
    assert header(path).frames == 2**31 + len(SOUND)
    [block] = read_blocks(path, 2**31 / 16_000)
    np.testing.assert_allclose(block.samples[:, 0], SOUND, atol=2**-15)


def encoded(source, path, *options):
    subprocess.run(["ffmpeg", "-loglevel", "error", "-i", source, *options, path], check=True)
    return path


@pytest.mark.parametrize(("suffix", "copies"), [("mp3", 3), ("ogg", 3), ("m4a", 1)])
def test_compressed_and_joined_files_are_read_to_the_end(tmp_path, suffix, copies):
    stereo = np.stack([SOUND, 0.5 * SOUND], axis=1)
    path = encoded(write(tmp_path / "clean.wav", stereo), tmp_path / f"take.{suffix}")
    path.write_bytes(copies * path.read_bytes())
    assert path in find_audio([tmp_path])
    samples = np.concatenate([block.samples for block in read_blocks(path)])
    assert 0 <= len(samples) - copies * len(SOUND) < copies * 2_000
    assert np.std(samples[: len(SOUND)] - stereo) < 0.3 * stereo.std()
    np.testing.assert_array_equal(next(read_blocks(path, 1)).samples[:99], samples[16_000:16_099])


@pytest.mark.parametrize("suffix", ["ogg", "m4a", "webm"])
def test_a_tag_that_is_not_utf8_changes_nothing(tmp_path, suffix):
    clean = encoded(write(tmp_path / "take.wav"), tmp_path / f"clean.{suffix}", "-metadata", "title=Luefter")
    latin = encoded(tmp_path / "take.wav", tmp_path / f"latin.{suffix}", "-metadata", b"title=L\xfcfter")
    assert b"L\xfcfter" in latin.read_bytes()
    np.testing.assert_array_equal(samples_of(latin), samples_of(clean))


@pytest.mark.parametrize("channels", range(3, 10))
@pytest.mark.parametrize("codec", ["vorbis", "opus"])
@pytest.mark.parametrize("writer", ["libsndfile", "ffmpeg"])
def test_an_ogg_files_channels_are_in_the_order_in_which_they_were_written(tmp_path, writer, codec, channels):
    pitches_hz = list(range(40, 40 + 8 * channels, 8))  # The bass channel of surround sound holds no more.
    sound, path = (
        0.3 * np.sin(2 * np.pi * np.outer(np.arange(8_000), pitches_hz) / 16_000),
        tmp_path / "a.ogg",
    )
    if writer == "libsndfile":
        write(path, sound, format="OGG", subtype=codec.upper())
    else:
        family = ["-mapping_family", "1" if channels in (6, 8) else "255"] if codec == "opus" else []
        source = write(tmp_path / "a.wav", sound)
        subprocess.run(
            ["ffmpeg", "-v", "error", "-i", source, "-c:a", f"lib{codec}", *family, path], check=True
        )
    (block,) = read_blocks(path)
    found_hz = np.abs(np.fft.rfft(block.samples, block.rate_hz, axis=0)).argmax(axis=0)
    assert found_hz == pytest.approx(pitches_hz, abs=2)


def test_a_pipe_gives_the_samples_of_the_file(tmp_path):
    path = write(tmp_path / "clean.wav", np.stack([SOUND, 0.5 * SOUND], axis=1), subtype="PCM_24")
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        np.testing.assert_array_equal(samples_of(Path(f"/dev/fd/{cat.stdout.fileno()}")), samples_of(path))


def test_a_flac_of_unknown_length_is_read_to_its_end(tmp_path):
    """As an encoder writes it to a pipe."""
    clean = write(tmp_path / "clean.flac", format="FLAC")
    data = bytearray(clean.read_bytes())
    data[22:42] = bytes(20)  # STREAMINFO's sample count and MD5
    (tmp_path / "piped.flac").write_bytes(data)
    np.testing.assert_array_equal(samples_of(tmp_path / "piped.flac"), samples_of(clean))


def cut_short(path):
    path.write_bytes(path.read_bytes()[:20_000])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.mkdir(), "holds no audio"),
        (lambda path: path.write_text("notes on the pump\n" * 50), "not a readable audio file"),
        (lambda path: write(path, SOUND[:8_000]), "too short: 0.5 s"),
        (lambda path: write(path, SOUND[:0]), "holds no audio data"),
        (lambda path: path.write_bytes(2 * write(path).read_bytes()), "not a readable audio file"),
        (lambda path: path.write_bytes(b"\0\0\0\x20ftypM4A " + bytes(500)), "not a readable audio file"),
        (lambda path: write(path, np.append(SOUND, np.nan), subtype="FLOAT"), "2.50 s .*NaN"),
        (lambda path: write(path, SOUND * 32_768, subtype="FLOAT"), "full scale is 1.0"),
        (lambda path: path.write_bytes(3 * write(path, format="FLAC").read_bytes()), "not a readable"),
        (lambda path: with_data_size(write(path, pump(9), subtype="IMA_ADPCM"), 9_216), "more sound follows"),
        (lambda path: cut_short(write(path, format="FLAC")), "not a readable audio file"),
    ],
)
def test_an_unusable_file_is_named_with_its_cause(tmp_path, make, cause):
    make(tmp_path / "take.wav")
    with pytest.raises(EdgeasdError, match=f"take.wav: .*{cause}"):
        samples_of(tmp_path / "take.wav")


def test_a_folder_gives_its_audio_in_counting_order(tmp_path):
    names = [
        "Pompe à eau 2.WAV",
        "Pompe à eau 10.wav",
        "day2/a.Flac",
        "day10/a.wav",
        os.fsdecode(b"\xe9t\xe9.wav"),
    ]
    for name in [*names, "._a.wav", ".trash/b.wav", "notes.txt"]:
        write(tmp_path / name)
    (tmp_path / "day2" / "loop").symlink_to(tmp_path)
    found = find_audio([tmp_path])
    assert found == [tmp_path / name for name in names]
    assert next(read_windows(found[-1], SECOND)).source.endswith("\ufffdt\ufffd.wav")


def test_blocks_are_bounded_however_long_the_file(tmp_path):
    path = write(tmp_path / "long.wav", np.tile(SOUND, 40))
    sizes = [len(block.samples) for block in read_blocks(path)]
    assert sum(sizes) == 40 * len(SOUND)
    assert max(sizes) <= 1 << 18


def is_faulty(described):
    return bool(described[2])


def describe(window):
    return Path(window.source).name, window.offset_s, window.fault, window.samples.tobytes()


@pytest.mark.parametrize("hop_s", [None, 0.33])
@pytest.mark.parametrize("workers", [1, 3])
def test_workers_give_what_reading_straight_through_gives(tmp_path, workers, hop_s):
    long = pump(2 * PART_WINDOWS + 5.5)
    damaged = long.copy()
    damaged[(PART_WINDOWS + 3) * 16_000 + 7] = np.nan
    files = [
        write(tmp_path / "a.flac", long, format="FLAC"),
        write(tmp_path / "b.wav", damaged, subtype="FLOAT"),
        tmp_path / "missing.wav",
        write(tmp_path / "c.ogg", long[: (PART_WINDOWS + 2) * 16_000], format="OGG"),
        *[write(tmp_path / "d.wav")] * 20,
        write(tmp_path / "short.wav", SOUND[:99]),
    ]
    expected = []
    for path in files:
        try:
            for window in read_windows(path, Framing(1, hop_s)):
                expected.append(describe(window))
        except EdgeasdError as error:
            expected.append(str(error))
    with map_files(files, Framing(1, hop_s), Work([describe], is_faulty), workers) as results:
        indices, found = zip(*results, strict=True)
    found = [str(result) if isinstance(result, EdgeasdError) else result for result in found]
    assert list(dict.fromkeys(indices)) == list(range(len(files)))
    assert sum(isinstance(result, str) for result in expected) == 3
    assert found == expected


@pytest.mark.parametrize("workers", [1, 2])
def test_a_lost_channel_and_a_loop_stay_faults_across_the_parts_of_a_file(tmp_path, workers):
    sound = pump(2 * PART_WINDOWS + 8)
    lost = np.stack([np.where(np.arange(len(sound)) < 160_000, sound, 0), sound[::-1]], axis=1)
    looped = np.append(sound[:160_000], np.resize(SOUND, len(sound) - 160_000))
    files = [write(tmp_path / "lost.wav", lost), write(tmp_path / "looped.wav", looped)]
    with map_files(files, SECOND, Work([describe], is_faulty), workers) as results:
        found = [result for _, result in results]
    assert found == [describe(window) for path in files for window in read_windows(path, SECOND)]
    assert all(bool(fault) == (at_s >= 10) for _, at_s, fault, _ in found if not 10 <= at_s < 15)


def test_each_recorders_file_gives_four_windows(shared_data):
    files = find_audio([shared_data / "recorders"])
    with map_files(files, Framing(10, tail_s=1), Work([lambda window: window.fault], bool)) as results:
        assert list(results) == [(index, None) for index in range(5) for _ in range(4)]


def test_public_format_samples_are_read_or_refused_clearly(shared_data, tmp_path):
    refused = []
    for path in find_audio([shared_data / "wav-formats"]):
        try:
            assert sum(len(block.samples) for block in read_blocks(path)) > 0
        except EdgeasdError as error:
            assert path.name in str(error)
            refused += [path.name] * ("full scale" not in str(error))
    assert len(refused) == 6, refused
    raw = shutil.copy(shared_data / "wav-formats" / "mimii-8-channels.wav", tmp_path)
    [window] = read_windows(Path(raw), Framing(10))
    first = soundfile.read(raw, dtype="float32")[0][:, 0]
    np.testing.assert_allclose(window.samples, first - first.mean(), atol=1e-6)
