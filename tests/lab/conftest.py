from functools import cache

import pytest
import soundfile

from edgeasd.lab.pump import pump


@cache
def _sound(seconds, seed, fault, rate_hz):
    return pump(seconds, seed, fault, rate_hz)


@pytest.fixture(scope="session")
def write():
    """Writes synthetic clips. Those whose path says that they are anomalous have a bearing fault."""

    def clips(root, names, seconds=10, rate_hz=16_000, first_seed=0):
        for seed, name in enumerate(names, first_seed):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            fault = 0.8 * any(word in name.lower() for word in ("anomal", "abnormal"))
            soundfile.write(root / name, _sound(seconds, seed, fault, rate_hz), rate_hz)
        return root

    return clips


@pytest.fixture(scope="session")
def mimii(write, tmp_path_factory):
    """Two pumps and a fan, in MIMII's layout. Not to be changed."""
    names = [
        f"{machine}/{label}/{number:08}.wav"
        for machine in ("fan/id_00", "pump/id_00", "pump/id_02")
        for label, count in (("normal", 10), ("abnormal", 4))
        for number in range(count)
    ]
    return write(tmp_path_factory.mktemp("mimii"), names)


@pytest.fixture
def quick_recipe(tmp_path):
    path = tmp_path / "quick.yaml"
    path.write_text(
        "features: {bands: {kind: pooled, of: {kind: logmel, bands: 16}}}\n"
        "detectors: {svm: {kind: ocsvm, input: bands}}\n"
        "fusion: {folds: 2}\n"
    )
    return path
