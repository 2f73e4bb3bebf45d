from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from edgeasd.audio.framing import Framing
from edgeasd.errors import EdgeasdError
from edgeasd.lab.datasets import Clip, folds
from edgeasd.lab.layouts import read_dataset


def touch(root, names):
    for name in names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def described(dataset):
    """By machine: the training clips, and the test clips' labels and domains, of the first split."""
    return {
        m.name: (len(m.splits[0].train), [(c.anomalous, c.domain) for c in m.splits[0].test])
        for m in dataset.machines
    }


def test_dcase_2020_with_its_evaluation_set_unpacked_apart(tmp_path):
    names = """
        dev_data/ToyCar/train/normal_id_01_00000000.wav dev_data/ToyCar/train/normal_id_02_00000000.wav
        dev_data/ToyCar/test/anomaly_id_01_00000000.wav dev_data/ToyCar/test/normal_id_01_00000000.wav
        eval_train/ToyCar/train/normal_id_05_00000000.wav eval_test/ToyCar/test/id_05_00000000.wav
        dev_data/ToyCar/test/._normal_id_01_00000001.wav dev_data/notes.txt
    """
    dataset = read_dataset(touch(tmp_path, names))
    assert (dataset.layout, dataset.unit) == ("DCASE 2020", "clip")
    assert described(dataset) == {
        "ToyCar/id_01": (1, [(True, ""), (False, "")]),
        "ToyCar/id_02": (1, []),
        "ToyCar/id_05": (1, [(None, "")]),
    }
    assert list(described(read_dataset(tmp_path / "dev_data/ToyCar"))) == ["ToyCar/id_01", "ToyCar/id_02"]


def test_dcase_2021(tmp_path):
    names = """
        fan/train/section_01_source_train_normal_0000_strenght_1_big_ambient.wav
        fan/train/section_01_target_train_normal_0000_strenght_1_big_ambient.wav
        fan/source_test/section_01_source_test_anomaly_0000.wav
        fan/target_test/section_01_target_test_normal_0000.wav
        fan/source_test/section_03_source_test_0000.wav
    """
    dataset = read_dataset(touch(tmp_path, names))
    assert dataset.layout == "DCASE 2021"
    assert described(dataset) == {
        "fan/section_01": (2, [(True, "source"), (False, "target")]),
        "fan/section_03": (0, [(None, "source")]),
    }


def test_dcase_2022_to_2025(tmp_path):
    names = """
        raw/ToyCar/train/section_00_source_train_normal_0000_.wav raw/ToyCar/attributes_00.csv
        raw/ToyCar/test/section_00_target_test_anomaly_0000_car_A2_spd_2.8V_mic_1_noise_1.wav
        raw/ToyCar/supplemental/section_00_machine_0001_.wav
        raw/AutoTrash/train/section_00_target_train_normal_0000_noAttribute.wav
        raw/AutoTrash/test/section_00_0000.wav
    """
    dataset = read_dataset(touch(tmp_path, names))
    assert dataset.layout == "DCASE 2022-2025"
    assert [path.parent.name for path in dataset.unused] == ["supplemental"]
    assert described(dataset) == {
        "AutoTrash/section_00": (1, [(None, "")]),
        "ToyCar/section_00": (1, [(True, "target")]),
    }


def test_mimii_keeps_its_levels_of_noise_apart(tmp_path):
    names = " ".join(
        f"{db}/fan/id_00/{label}/00000000.wav" for db in ("0dB", "6dB") for label in ("normal", "abnormal")
    )
    dataset = read_dataset(touch(tmp_path, names))
    assert (dataset.layout, list(described(dataset))) == ("MIMII", ["0dB/fan/id_00", "6dB/fan/id_00"])
    assert list(described(read_dataset(tmp_path / "6dB/fan/id_00"))) == ["fan/id_00"]


def test_plain_folders_whatever_the_files_are_called(tmp_path, monkeypatch):
    names = "Train/normal_id_00_0.wav Train/day2/b.FLAC test/normal/a.wav test/Anomaly/bearing/a.wav"
    monkeypatch.chdir(touch(tmp_path / "train" / "mill", names))
    dataset = read_dataset(Path())
    assert (dataset.layout, dataset.unit) == ("plain", "window")
    assert described(dataset) == {"mill": (2, [(True, ""), (False, "")])}


@pytest.mark.parametrize("names", ["", "a.wav", "good/a.wav bad/b.wav", "train/a.wav test/b.wav"])
def test_an_unknown_layout_gives_the_known_ones(tmp_path, names):
    with pytest.raises(EdgeasdError, match=r"(?s)known layout.*plain.*DCASE 2020.*MIMII.*ToyADMOS"):
        read_dataset(touch(tmp_path, names))


@given(st.integers(1, 40), st.integers(1, 4))
def test_folds_hold_out_each_normal_clip_once_in_order(normal_count, anomalous_count):
    normal = [Clip(Path(f"n{i}")) for i in range(normal_count)]
    anomalous = [Clip(Path(f"a{i}"), True) for i in range(anomalous_count)]
    splits = folds(anomalous + normal)
    assert len(splits) == 5
    assert [clip for split in splits for clip in split.test if not clip.anomalous] == normal
    for split in (each for each in splits if each.test):
        assert sorted([*split.train, *split.test], key=str) == sorted(normal + anomalous, key=str)
        assert not any(clip.anomalous for clip in split.train)


def toyadmos(root, toy):
    """Each channel holds a tone: the toy's at 100 Hz times its number, the noise's 1 kHz higher."""
    for folder, label, seconds, hz in (
        ("case1/NormalSound_IND", "case1_normal_IND", 2, 0),
        ("case1/AnomalousSound_IND", "case1_ab01_IND", 2, 0),
        ("case1/NormalSound_CNT", "case1_normal_CNT", 2, 0),
        ("EnvironmentalNoise_CNT", "case1_EnvironmentalNoise_CNT", 5, 1000),
        *[("EnvironmentalNoise_CNT", "case2_EnvironmentalNoise_CNT", 5, 2000)] * (toy != "ToyCar"),
    ):
        (root / toy / folder).mkdir(parents=True, exist_ok=True)
        for channel in range(1, 5):
            tone = 0.01 * np.sin(2 * np.pi * (hz + 100 * channel) * np.arange(48_000 * seconds) / 48_000)
            soundfile.write(
                root / toy / folder / f"11000{channel}0001_{toy}_{label}_ch{channel}_0001.wav", tone, 48_000
            )
    return root


@pytest.mark.parametrize(
    ("toy", "expected_db"),
    [
        ("ToyCar", {100: 0, 1100: 10}),
        ("ToyConveyor", {100: 0, 1100: 10}),
        ("ToyTrain", {100: 10, 200: 10, 300: 10, 400: 10, 1100: 0, 1200: 0, 1300: 0, 1400: 0}),
    ],
)
def test_toyadmos_is_mixed_as_in_the_paper(tmp_path, toy, expected_db):
    dataset = read_dataset(toyadmos(tmp_path, toy))
    (machine,) = dataset.machines
    assert (dataset.layout, machine.name, len(machine.clips)) == ("ToyADMOS", f"{toy}/case1", 2)
    for clip in machine.clips:
        (window,), (again,) = clip.windows(Framing(2)), clip.windows(Framing(2))
        np.testing.assert_array_equal(window.samples, again.samples)
        gains = np.abs(np.fft.rfft(window.samples))[::2] / 16_000 / 0.01
        heard_db = {hz: 20 * np.log10(gains[hz]) for hz in np.flatnonzero(gains > 0.1)}
        assert heard_db == pytest.approx(expected_db, abs=0.1)


def test_toyadmos_without_its_noise_is_refused(tmp_path):
    with pytest.raises(EdgeasdError, match="EnvironmentalNoise_CNT: no noise for case1"):
        read_dataset(touch(tmp_path, "ToyCar/case1/NormalSound_IND/1_ToyCar_case1_normal_IND_ch1_0001.wav"))
