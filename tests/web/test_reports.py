import base64
import io
import re
import tracemalloc
from itertools import groupby

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import edgeasd
from edgeasd.audio.framing import Framing
from edgeasd.cli.main import app
from edgeasd.errors import EdgeasdError
from edgeasd.events.explanation import Explanation
from edgeasd.events.verdicts import FileVerdict
from edgeasd.lab.pump import pump
from edgeasd.web.reports.clips import MAX_CLIPS
from edgeasd.web.reports.evaluation import FALSE_RATES, Figure, Fold, Result, roc, write_evaluation_report
from edgeasd.web.reports.replay import ReplayReport
from edgeasd.wording import clock
from tests import sounds
from tests.web import parts
from tests.web.parts import alert

MARKUP = "<script>alert(1)</script>'\"&"


def window(score=0.3, **fields):
    return parts.window(score, **{"condition": "anomaly" if score > 1 else "normal"} | fields)


def clips(page):
    found = re.findall(r"data:audio/wav;base64,([^\"]+)", page)
    return [soundfile.read(io.BytesIO(base64.b64decode(each)))[0] for each in found]


def verdict(windows, file=None, **fields):
    worst = max(windows, key=lambda each: each.score)
    failed = worst.anomalous or worst.condition == "stopped"
    usual = {
        "file": file or worst.source,
        "verdict": "fail" if failed else "pass",
        "condition": "anomaly" if worst.anomalous else worst.condition,
        "reason": f"Reason {worst.score}.",
        "score": worst.score,
        "threshold": 1,
        "offset_s": worst.offset_s,
        "duration_s": windows[-1].offset_s + worst.duration_s,
        "windows": len(windows),
        "windows_over": sum(each.score > 1 for each in windows),
    }
    return FileVerdict(**usual | {"conditions": []} | fields)


def replayed(tmp_path, events, files, channel=None, **options):
    report = ReplayReport(tmp_path / "report.html", files, Framing(10, channel=channel), **options)
    for _, group in groupby(events, lambda event: event.source):
        for event in (played := list(group)):
            report.emit(event)
        report.add_file(verdict([event for event in played if event.type == "window"]))
    report.close()
    return (tmp_path / "report.html").read_text()


def text(markup):
    return " ".join(re.sub("<[^>]+>", " ", markup).split())


def file_rows(page):
    return re.findall(r"<li>(.*?)</li>", page.partition('id="files"')[2].partition("</section>")[0], re.S)


@pytest.mark.parametrize("channel", [0, 1])
def test_the_clips_are_the_worst_window_and_a_normal_one_of_the_same_state(tmp_path, channel):
    sound = np.c_[pump(60, 1), pump(60, 2)]
    sound[:160_000] /= 10  # the lowest score, but another state of the machine
    soundfile.write(tmp_path / "a.wav", sound, 16_000)
    events = [window(s, source="a", offset_s=10 * i) for i, s in enumerate([0.1, 0.2, 0.3, 2, 5, 3])]
    worst, normal = clips(replayed(tmp_path, events, {"a": tmp_path / "a.wav"}, channel=channel))
    windows = sound[:, channel].reshape(6, -1)
    assert np.corrcoef(worst, windows[4])[0, 1] > 0.999
    assert np.corrcoef(normal, windows[1])[0, 1] > 0.999


@pytest.mark.parametrize("window_s", [10, 60])
def test_ten_hours_take_little_memory_and_under_ten_megabytes(tmp_path, window_s):
    soundfile.write(tmp_path / "a.wav", np.tile(pump(20), 3), 16_000)
    files = {f"{minute}.wav": tmp_path / "a.wav" for minute in range(600)}
    report, scores = (
        ReplayReport(tmp_path / "report.html", files, Framing(window_s)),
        np.random.default_rng(0),
    )
    tracemalloc.start()
    for source in files:
        where = [{"source": source, "offset_s": s, "duration_s": window_s} for s in range(0, 60, window_s)]
        for event in (played := [window(scores.lognormal(), **each) for each in where]):
            report.emit(event)
        report.add_file(verdict(played))
    kept_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    report.close()
    page = (tmp_path / "report.html").read_text()
    assert kept_bytes < 2e6 and len(page) < 10e6
    assert len(clips(page)) >= MAX_CLIPS and "10 h" in page


def test_every_bad_file_gets_a_clip_before_any_gets_a_second_and_rows_link_to_them(tmp_path):
    events = [window(9 - i / 10, source="worst", offset_s=30 * i) for i in range(9)]
    events += [window(20, source="still", anomalous=False, condition="stopped")]
    events += [window(2 + i / 10, source=f"bad{i}") for i in range(6)]
    events += [window(0.9, source="well"), alert(source="well", offset_s=0)]
    page = replayed(tmp_path, events, dict.fromkeys((event.source for event in events), tmp_path))
    order = ["worst", *(f"bad{i}" for i in reversed(range(6))), "still", "well"]
    assert re.findall(r"<h2>(\w+) at ", page) == order
    for number, (name, row) in enumerate(zip(order, file_rows(page), strict=True), 1):
        assert re.search(f"{name} Reason", text(row)) and f'href="#clip-{number}"' in row
    assert page.index('id="files"') < page.index("<h2>Timeline") and page.count('href="#clip-9"') == 2
    assert "could not be read a second time" in page


def test_odd_files_are_marked_and_one_odd_window_is_no_cause_for_concern(pump_model, tmp_path):
    well = sounds.healthy(20)
    takes = {"a/take.wav": 2 * well, "b/take.wav": sounds.room(20), "b/zeros.wav": 0 * well, "well.wav": well}
    for name, sound in takes.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / name, sound, 16_000)

    def report(command, path, *options):
        where = ["--model", pump_model, "--report", tmp_path / "page.html", "--jobs", 1]
        CliRunner().invoke(app, list(map(str, [command, path, *where, *options])), catch_exceptions=False)
        return (tmp_path / "page.html").read_text()

    for command in ("replay", "check"):
        rows = list(map(text, file_rows(report(command, tmp_path))))
        assert [row.partition(".wav")[0][2:] for row in rows] == [
            "Stopped b/take",
            "No sound b/zeros",
            "Level changed a/take",
            "Normal well",
        ]
        assert "2 of 2 windows over" in rows[0]
    assert 'class="badge good' not in report("replay", tmp_path / "b/zeros.wav")

    soundfile.write(tmp_path / "long.wav", sounds.healthy(300, 9), 16_000)
    highest = edgeasd.load(pump_model).check(tmp_path / "long.wav")[0].score
    page = report("replay", tmp_path / "long.wav", "--sensitivity", min(3, 1.01 / highest))
    assert "It sounds normal</span>" in page and 'class="badge warn' not in page


def test_a_change_above_8_khz_can_be_seen_and_heard(tmp_path):
    leak = 0.02 * np.sin(2 * np.pi * 13_000 * np.arange(480_000) / 48_000)
    soundfile.write(tmp_path / "a.wav", pump(10, 1, rate_hz=48_000) + leak, 48_000)
    bands = [{"low_hz": 12_000, "high_hz": 14_000, "change_db": 20}]
    why = Explanation(detectors={}, bands=bands, knock_hz=None, start_s=0, end_s=10)
    report = ReplayReport(tmp_path / "report.html", {"mic": tmp_path / "a.wav"}, Framing(10))
    report.emit(window(3))
    report.add_file(verdict([window(3)], explanation=why))
    report.close()
    (clip,) = clips(page := (tmp_path / "report.html").read_text())
    assert np.abs(np.fft.rfft(clip))[80_000:].argmax() + 80_000 == 130_000 and ">12k<" in page


def test_overlapping_windows_count_their_sound_once(tmp_path):
    events = [window(offset_s=offset_s) for offset_s in range(0, 51, 2)]
    assert "<dd>1 min <small>" in replayed(tmp_path, events, {"mic": tmp_path / "gone.wav"})


def test_names_stay_text_in_both_reports(tmp_path):
    events = [window(2, source=MARKUP, detectors={MARKUP: 2}), alert(message=MARKUP, source=MARKUP)]
    pages = [replayed(tmp_path, events, {MARKUP: tmp_path}, title=MARKUP, facts={MARKUP: "caf\udce9"})]
    result = Result(MARKUP, MARKUP, {"AUC": Figure(1), MARKUP: Figure(1)}, [Fold([0], [1])])
    write_evaluation_report(tmp_path / "report.html", MARKUP, [result], [result], [MARKUP])
    for page in [*pages, (tmp_path / "report.html").read_text()]:
        assert "&lt;script&gt;" in page and page.count("<script") == 1


def test_a_bad_destination_is_refused_before_the_work(tmp_path):
    (tmp_path / "take.wav").write_bytes(b"sound")
    for name, cause in [("take.wav", "must end in .html"), ("take.wav/report.html", "cannot write")]:
        with pytest.raises(EdgeasdError, match=cause):
            ReplayReport(tmp_path / name, {}, Framing(10))
    assert (tmp_path / "take.wav").read_bytes() == b"sound"


scores = st.lists(st.integers(-5, 5), min_size=1, max_size=30)


@given(st.lists(st.tuples(scores, scores), min_size=1, max_size=4))
def test_the_area_under_the_drawn_curve_is_the_mean_auc(folds):
    expected = np.mean([roc_auc_score([0] * len(n) + [1] * len(a), n + a) for n, a in folds])
    assert np.trapezoid(roc([Fold(*fold) for fold in folds]), FALSE_RATES) == pytest.approx(
        expected, abs=0.003
    )


def test_recipes_are_ranked_and_a_missing_result_is_no_obstacle(tmp_path):
    def result(recipe, machine, auc):
        figures = {"AUC": Figure(auc, auc - 0.1, auc), "F1": Figure(0.5 * (recipe == "strong"))}
        return Result(recipe, machine, figures, [Fold([0, 0], [0, 1e9], 1)], f"Caught by {recipe}.")

    results = [result("weak", "fan", 0.6), result("strong", "fan", 0.9), result("strong", "valve", 0.8)]
    means = [result("weak", "", 0.6), result("strong", "", 0.85)]
    write_evaluation_report(tmp_path / "report.html", "set", results, means)
    page = (tmp_path / "report.html").read_text()
    assert "strong has the highest mean AUC, 85.0%." in page
    assert (
        text(page).count("Caught by weak. It finds nothing at its threshold")
        == page.count("finds nothing")
        == 2
    )
    assert page.count('aria-label="ROC curves') == 3 and page.count("median healthy score") == 3


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (
            (1, 1, 0),
            (0.9999, 1, 0),
            "a and b each catch 100% .* 0 false alerts each. a and b tie on mean AUC",
        ),
        ((0.95, 0.2, 0), (0.7, 0.8, 1), "b catches the most .* 80%, with 1 false alert. a has the highest"),
        ((0.9, 1, 3), (0.88, 1, 0), "b and a each .* 0 false alerts and 3 .* interval overlaps that of b"),
        ((0.9, 0, 0), (0.6, 0, 0), "No recipe catches a faulty stretch. a has the highest mean AUC, 90.0%. "),
    ],
)
def test_no_recipe_wins_on_a_tie_or_by_auc_alone(page, tmp_path, first, second, said):
    means = [
        Result(name, "fan", {"AUC": Figure(auc, auc - 0.05, auc)}, caught=caught, false_alerts=false)
        for name, (auc, caught, false) in {"a": first, "b": second}.items()
    ]
    write_evaluation_report(tmp_path / "report.html", "set", means, means)
    page.goto((tmp_path / "report.html").as_uri())
    assert re.search(said, page.locator("p.lead").inner_text())


def test_each_listen_link_plays_the_moment_that_it_names_in_its_own_file(page, tmp_path):
    # Each window is a tone whose pitch says which file it is from, and when.
    pitches = {(name, 10 * i): 500 + 1_000 * n + 100 * i for n, name in enumerate("ab") for i in range(8)}
    events = []
    for name in "ab":
        tones = [sounds.tone(10, hz) + sounds.room(10) for (of, _), hz in pitches.items() if of == name]
        soundfile.write(tmp_path / f"{name}.wav", np.concatenate(tones), 16_000)
        for at_s in range(0, 80, 10):
            events.append(window(5 if at_s == 70 else 2, source=name, offset_s=at_s))
            if at_s in (10, 30, 50):
                events.append(alert(id=f"{name}{at_s}", source=name, offset_s=at_s))
    replayed(tmp_path, events, {name: tmp_path / f"{name}.wav" for name in "ab"})
    page.goto((tmp_path / "report.html").as_uri())
    for row, name in zip(page.locator(".files li").all(), "ab", strict=True):
        assert (
            re.findall(r"\d+:[\d:]+", row.inner_text()) == ["0:01:10"]
            and name in row.locator("b").first.inner_text()
        )
    links = page.get_by_role("link", name="Listen").all()
    moments = [("a", 70), ("b", 70), *((name, at_s) for name in "ab" for at_s in (10, 30, 50))]
    for link, (name, at_s) in zip(links, moments, strict=True):
        expect(link).to_have_text(f"Listen at {clock(at_s)}")
        link.click()
        expect(page.locator(":target h2")).to_have_text(f"{name} at {clock(at_s)}")
        sound = clips(page.locator(":target").inner_html())[0]
        assert np.abs(np.fft.rfft(sound)).argmax() * 16_000 / len(sound) == pitches[name, at_s]


def test_in_a_phones_browser_the_reports_fit_play_and_need_nothing_else(
    page, pump_files, pump_model, tmp_path
):
    files = [pump_files / "healthy.wav", pump_files / "faulty.wav"]
    command = ["replay", *files, "--model", pump_model, "--report", tmp_path / "replay.html", "--jobs", 1]
    CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False)
    figures = dict.fromkeys(["AUC", "pAUC", "F1", "F1 at 10%", "False positives"], Figure(0.75, 0.5, 1))
    result = Result("default", "pump", figures, [Fold([0, 2], [1, 3], 1)])
    write_evaluation_report(tmp_path / "evaluation.html", "pumps", [result], [result])
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size({"width": 360, "height": 740})
    fits = "[...document.querySelectorAll('html, .scroll')].every(e => e.scrollWidth <= e.clientWidth)"

    page.goto((tmp_path / "replay.html").as_uri())
    expect(page.locator(".files li").first).to_contain_text("faulty.wav")
    expect(page.locator(".files li").first).to_be_in_viewport()
    page.get_by_role("link", name="Listen").first.click()
    expect(page.locator("#clip-1")).to_be_in_viewport()
    for player in (
        page.get_by_label("Play: This window").first,
        page.get_by_label("Play: normal sound").last,
    ):
        assert player.evaluate("audio => audio.play().then(() => audio.duration)") == 10
    assert page.evaluate(fits)

    page.goto((tmp_path / "evaluation.html").as_uri())
    page.get_by_label("ROC curves of default").press("Home")
    expect(page.locator(".tip")).to_contain_text("default finds 50%")
    assert page.evaluate(fits)
    assert len([url for url in asked if not url.startswith("data:")]) == 2
