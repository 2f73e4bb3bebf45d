"""The peer for whole commands: the DCASE 2020 Task 2 baseline, in librosa and torch.

    python -m bench.parts.baseline train|score|untrained WEIGHTS [AUDIO...]

It cuts files into clips of 10 s, as that baseline's are. Untrained weights take as long to run as trained
ones.
"""

import sys
from itertools import pairwise

import librosa
import numpy as np
import soundfile
import torch
from numpy.typing import NDArray

STACKED = 5
WIDTHS = (128 * STACKED, 128, 128, 128, 128, 8, 128, 128, 128, 128)
EPOCHS = 100
BATCH = 512

torch.set_num_threads(1)


def vectors(samples: NDArray[np.float32]) -> torch.Tensor:
    mel = librosa.feature.melspectrogram(y=samples, sr=16_000, n_fft=1024, hop_length=512, n_mels=128)
    frames = 10 * np.log10(mel.T + np.float32(1e-16))
    count = len(frames) - STACKED + 1
    return torch.from_numpy(np.hstack([frames[i : i + count] for i in range(STACKED)]))


def network() -> torch.nn.Module:
    layers: list[torch.nn.Module] = []
    for before, after in pairwise(WIDTHS):
        layers += [torch.nn.Linear(before, after), torch.nn.BatchNorm1d(after), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers, torch.nn.Linear(WIDTHS[-1], WIDTHS[0])).eval()


@torch.inference_mode()
def score(model: torch.nn.Module, samples: NDArray[np.float32]) -> float:
    x = vectors(samples)
    return float(torch.nn.functional.mse_loss(model(x), x))


def train(x: torch.Tensor) -> torch.nn.Module:
    model = network().train()
    optimiser = torch.optim.Adam(model.parameters())
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(x)).tensor_split(-(-len(x) // BATCH)):
            batch = x[rows]
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(model(batch), batch).backward()
            optimiser.step()
    return model


def main(action: str, weights: str, *files: str) -> None:
    clips = (clip for file in files for clip in soundfile.blocks(file, 160_000, dtype="float32"))
    if action == "train":
        torch.save(train(torch.cat([vectors(clip) for clip in clips])).state_dict(), weights)
    elif action == "untrained":
        torch.save(network().state_dict(), weights)
    else:
        model = network()
        model.load_state_dict(torch.load(weights))
        for clip in clips:
            print(score(model, clip))


if __name__ == "__main__":
    main(*sys.argv[1:])
