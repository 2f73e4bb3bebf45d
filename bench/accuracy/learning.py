"""What the drone's model learns from dirty training sound, and from an alert that is called normal."""

import numpy as np

from bench.parts.played import Played, called_normal, count_caught, learn, machine
from bench.parts.recordings import knocks, read, read_all, rms, whole_windows, with_noises
from bench.suite import in_every_case
from edgeasd.audio.window import RATE_HZ
from edgeasd.lab.metrics import estimate, trials


def dirt(data):
    noises = read_all(data / "interference")
    for noise_db in (None, 6, 12):
        model, learned, sounds, flights = machine(data, "drone", noise_db)
        random = np.random.default_rng(0)
        whole, loud = whole_windows(learned), rms(*learned)
        count = round(0.05 * len(whole) / (5 * RATE_HZ))
        starts_s = random.uniform(0, len(whole) / RATE_HZ - 5, count)
        picked = [noises[i] for i in random.permutation(len(noises))]
        hush = [np.zeros(60 * RATE_HZ), np.round(random.normal(0, 0.6, 120 * RATE_HZ)) / 32768]
        kinds = {
            "clean": learned,
            "duplicates": [*learned, *learned[:6], *learned[:3]],
            "silence": [*learned[:5], *hush, *learned[5:]],
            "silent gaps": [np.insert(whole, np.repeat((starts_s * RATE_HZ).astype(int), 13 * RATE_HZ), 0)],
            "5% noise": [with_noises(whole, picked, starts_s, loud)],
            "5% loud noise": [with_noises(whole, picked, starts_s, 4 * loud)],
        }
        clean = None
        for kind, training in kinds.items():
            model = learn(training)
            good, bad = Played(model, sounds), Played(model, flights)
            labels = np.arange(len(good.scores) + len(bad.scores)) >= len(good.scores)
            auc = 100 * estimate([trials(np.r_[good.scores, bad.scores], labels)])["auc"].value
            clean = clean or (auc, bad.over)
            text = f"AUC {auc:.1f}, {bad.over}/{len(bad.scores)} faulty and {good.over} healthy windows over"
            name = "drone" if noise_db is None else f"noise at {noise_db} dB"
            sighted = bad.over >= clean[1] - 0.15 * len(bad.scores)
            ok = auc >= clean[0] - 2 and sighted and not good.raised
            yield f"{name}, {kind}", f"{text}; set aside {model.summary.set_aside or 'nothing'}", ok


def feedback(data):
    model, learned, sounds, flights = machine(data, "drone")
    good = whole_windows(sounds)[: 120 * RATE_HZ]
    calm = sum(not Played(called_normal(learned, flight), [flight] * 5).raised for flight in flights)
    yield (
        "a flight called normal early",
        f"{calm}/{len(flights)} stay quiet, flown five times",
        calm == len(flights),
    )
    for name in ("light-rain", "dryer", "laundry-room"):
        noise = np.resize(read(data / f"ambient/{name}.flac"), len(good))
        noise *= rms(good) / rms(noise)
        if Played(model, [good + noise]).raised:
            after = called_normal(learned, good + noise)
            again = [str(Played(after, [good + noise * 10 ** (db / 20)]).raised.total()) for db in (-6, 0, 6)]
            faults = count_caught(after, flights)
            knocked = "anomaly" in Played(after, [good + noise + rms(good) * knocks(len(good), 7)]).raised
            text = f"alerts at -6/0/+6 dB: {'/'.join(again)}; {faults}/6 faults alert, a knock {knocked}"
            yield f"{name} called normal", text, set(again) == {"0"} and faults == 6 and knocked


def other_faults(data):
    model, learned, _, flights = machine(data, "drone")
    before = [np.median(Played(model, [flight]).scores) for flight in flights]
    for taught, flight in enumerate(flights):
        after = called_normal(learned, flight)
        for other in set(range(len(flights))) - {taught}:
            played = Played(after, [flights[other]])
            text = f"{before[other]:.2f}, then {np.median(played.scores):.2f}"
            yield f"flight {other} after flight {taught}", text, "anomaly" in played.raised


def measure(run):
    name = "Training with duplicates, silence or 5% of everyday sounds, under no noise and 6 and 12 dB of it"
    target = "At most 2 points of AUC and 15% of faulty windows lost, and no false alert"
    yield in_every_case(name, target, dirt(run.data))
    name = "A broken flight, rain, a dryer or a laundry is called normal at its first alert"
    yield in_every_case(name, "It stays quiet, and other faults still alert", feedback(run.data))
    name = "One broken flight is called normal, and each other is flown"
    yield in_every_case(name, "It still alerts", other_faults(run.data))
