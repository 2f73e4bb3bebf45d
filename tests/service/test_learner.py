"""Learning on site."""

from edgeasd.audio.window import Window
from edgeasd.lab.pump import pump
from edgeasd.model.recipe import load_recipe
from edgeasd.service.config import LearningSettings
from edgeasd.service.learning.learner import Learner


def test_learning_resumes_after_a_power_cut_and_survives_damage(tmp_path):
    folder, recipe = tmp_path / "learning", load_recipe(window_s=1)
    learner = Learner(folder, recipe, LearningSettings())
    for samples in pump(200).reshape(200, -1):
        learner.learn_from(Window(samples))
    resumed = Learner(folder, recipe, LearningSettings())
    assert 175 <= resumed.counted_s == resumed.baseline.heard <= 200
    assert {e.level_dbfs for e in resumed.baseline.examples if not e.label} <= {
        e.level_dbfs for e in learner.baseline.examples
    }
    (folder / "examples.npz").write_text("damage")
    assert Learner(folder, recipe, LearningSettings()).counted_s == 0


def test_overlapping_windows_are_not_learned(tmp_path):
    recipe = load_recipe()
    learner, sound = Learner(tmp_path, recipe, LearningSettings()), pump(10)
    for hop in range(9):
        learner.learn_from(Window(sound, offset_s=2.5 * hop))
    assert [each.offset_s for each in learner.baseline.examples if not each.label] == [0, 10, 20]
