"""Each step of the course shows what it says. A claim is its words, and what makes them true."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import islice

import pytest

from initx.engine.experiments.examples import COURSE, lesson_named
from initx.engine.simulation.closeups import closeups, total
from initx.engine.simulation.propagate import propagate
from initx.engine.training.race import race
from initx.engine.training.rules import RaceRules


class Shown:
    """What the engine gives for a step."""

    def __init__(self, step):
        self.step, self.layer = step, step.view.get("layer", 1)

    @cached_property
    def runs(self):
        return dict(zip("ABCD", propagate(self.step.experiment).runs, strict=False))

    def std(self, letter, of="activation"):
        return self.runs[letter].at(f"{of}_std", self.layer)

    def signal(self, letter):
        return self.runs[letter].decided("activation")

    def gradient(self, letter):
        return self.runs[letter].decided("gradient")

    def closeup(self, letter=None):
        index = "ABCD".index(letter) if letter else self.step.view.get("selected", 0)
        alone = replace(self.step.experiment, schemes=self.step.experiment.schemes[index:][:1])
        return next(islice(closeups(alone), self.layer, None))

    def term(self, name):
        return next(term[1:3] for term in self.closeup().terms if name in term.name)

    @property
    def kept(self):
        return total(self.closeup().terms)

    @property
    def verdicts(self):
        return " ".join(run.verdict for run in self.runs.values())

    @cached_property
    def trainings(self):
        return race(self.step.experiment, RaceRules.parse(task=self.step.race)).trainings


def near(value, expected, rel=0.05):
    return value == pytest.approx(expected, rel=rel)


def weight_gradients(s):
    return (
        s.runs["A"].figures["weight_gradient_std"][1:]
        / s.runs["B"].figures["weight_gradient_std"][1:]
    )


# fmt: off
CLAIMS = {
    "one-layer": [
        {"from the mean, is 1": lambda s: near(s.std("A"), 1)},
        {"64 units": lambda s: s.step.experiment.network.widths[:2] == (64, 64), "std is 0.25": lambda s: near(s.runs["A"].at("weight_std", 1), 0.25)},
        {"their std is 2": lambda s: near(s.std("A"), 2)},
        {"64 × 0.0625 = 4": lambda s: near(s.kept[0], 4), "changes nothing": lambda s: near(s.term("share"), (1, 1))},
    ],
    "fans": [
        {"variance by 4": lambda s: near(s.std("A") ** 2, 4)},
        {"16 × 0.0625 = 1": lambda s: near(s.kept[0], 1) and near(s.std("A"), 1, 0.1)},
        {"stays at 1": lambda s: near(s.std("B"), 1), "grows to 4": lambda s: near(s.std("A"), 4), "std of 0.0625": lambda s: near(s.std("B", "weight"), 0.0625)},
        {"fan-in is 75": lambda s: s.term("fan")[0] == 75, "150, for 6": lambda s: s.term("fan")[1] == 150},
    ],
    "small-and-large": [
        {"half the right size": lambda s: near([s.std(x) for x in "ABC"], [0.5, 1, 2])},
        {"About 1/256": lambda s: near(s.std("A"), 1 / 256), "doubled 8 times": lambda s: near(s.std("C"), 256)},
        {"loses over 2 decades": lambda s: -3 < s.signal("A") < -2 < 2 < s.signal("C") < 3, "an error past 2": lambda s: s.verdicts == "vanishing stable exploding"},
        {"About 15": lambda s: round(s.signal("A")) == -15, "quadrillionth": lambda s: near(s.std("A"), 1e-15, 0.2)},
    ],
    "backward": [
        {"starts at the last layer": lambda s: s.layer == 8 and s.std("A", "gradient") == s.std("C", "gradient")},
        {"It halves too": lambda s: near(s.std("A", "gradient"), 1 / 256, 0.1), "C is off the axis": lambda s: s.std("C", "gradient") > 100},
        {"loses 2.4 decades": lambda s: round(s.gradient("A"), 1) == -2.4, "less than a hundredth": lambda s: (weight_gradients(s) < 0.01).all()},
        {"only a quarter": lambda s: s.term("fan") == (64, 16) and near(s.kept, (1, 0.25))},
    ],
    "sigmoid": [
        {"at most 0.25": lambda s: 0.04 < s.term("share")[1] <= 0.25**2},
        {"about 5 decades": lambda s: round(s.gradient("A")) == -5, "levels off": lambda s: abs(s.signal("A")) < 0.5, "around 0.5": lambda s: near(s.runs["A"].at("activation_mean", 8), 0.5, 0.1)},
        {"the same output": lambda s: s.closeup().variation < 1e-4},
        {"keep the gradient's size": lambda s: abs(s.gradient("A")) < 1, "Over half": lambda s: s.closeup().saturated > 0.5},
    ],
    "glorot-and-tanh": [
        {"about 0.9": lambda s: near(s.kept, (0.9, 0.9))},
        {"is stable": lambda s: s.verdicts.startswith("stable vanishing"), "do not explode": lambda s: abs(s.signal("C")) < 0.1},
        {"over 2 decades": lambda s: 2 < s.gradient("C") < 3},
        {"Most values": lambda s: s.closeup().saturated > 0.5, "about 0.07": lambda s: near(s.term("share")[1], 0.07), "over 4": lambda s: 4 < s.kept[1] < 5},
    ],
    "he-and-relu": [
        {"share is a half": lambda s: near(s.term("share"), (0.5, 0.5)) and near(s.kept, (0.5, 0.5))},
        {"is 1 again": lambda s: near(s.kept, (1, 1))},
        {"stable and vanishing": lambda s: s.verdicts == "vanishing stable", "loses 3 decades": lambda s: round(s.gradient("A")) == -3, "stays level": lambda s: abs(s.gradient("B")) < 0.3},
        {"over a quarter": lambda s: 0.25 < s.closeup().dead < 0.33},
    ],
    "symmetry": [
        {"perfectly level": lambda s: abs(s.runs["A"].activation_decades) < 1e-9 < abs(s.signal("B"))},
        {"one flat stripe": lambda s: s.closeup().copies and not s.closeup("B").copies},
        {"no signal": lambda s: s.std("A") == 0, "no weight ever moves": lambda s: not s.runs["A"].figures["weight_gradient_std"][1:].any()},
    ],
    "norms-and-residuals": [
        {"far too small, and far too large": lambda s: s.verdicts == "vanishing exploding"},
        {"fall together": lambda s: near(s.std("A"), s.std("B")) and abs(s.signal("A")) < 0.05, "only a warning": lambda s: s.verdicts == "drifting drifting", "about 1.2 times": lambda s: near(10 ** (s.gradient("A") / 30), 1.2, 0.02)},
        {"the skip adds 1": lambda s: s.term("skip") == (1, 1) and near(s.kept, (2, 2))},
        {"over 4 decades": lambda s: 4 < s.signal("A") < 5, "1/√30": lambda s: near(s.step.experiment.schemes[1].gain, 1 / math.sqrt(30)), "add little": lambda s: s.signal("B") < 0.3},
    ],
    "learning": [
        {"four starts": lambda s: len(s.runs) == 4},
        {"Only D": lambda s: [t.outcome for t in s.trainings] == ["fails", "fails", "slow", "trains"], "B diverges": lambda s: s.trainings[1].best().diverged, "below 1e-15": lambda s: (s.trainings[0].best().update_ratios[:7] < 1e-15).all()},
        {"Both are stable": lambda s: s.verdicts == "stable stable"},
        {"nearly every example": lambda s: s.trainings[1].accuracy > 0.97, "under half": lambda s: s.trainings[0].accuracy < 0.5},
        {"blurred into one": lambda s: s.closeup("A").cosine > 0.95, "of B have not": lambda s: s.closeup("B").cosine < 0.5},
    ],
}
# fmt: on


@pytest.mark.parametrize("name", COURSE)
def test_each_step_shows_what_it_says(name):
    for step, claims in zip(lesson_named(name).steps, CLAIMS[name], strict=True):
        shown = Shown(step)
        for words, holds in claims.items():
            assert words in step.say and holds(shown), words


def test_each_term_is_defined_in_the_step_that_first_uses_it():
    said = [f"{step.say} {step.ask}" for name in COURSE for step in lesson_named(name).steps]
    definitions = {
        "signal": "are the signal",
        "std": "the typical distance",
        "unit": "or neurons",
        "variance": "the square of the std",
        "activation": "a function that",
        "fan-in": "is how many",
        "fan-out": "is how many",
        "scheme": "A rule for drawing",
        "decade": "is called a decade",
        "gradient": "says how each value",
        "saturate": "They are saturated:",
        "dead": "is dead:",
        "norm ": "a step that rescales",
        "residual": "adds its result",
        "update ratio": "is the size of a step",
    }
    for term, definition in definitions.items():
        assert definition in next(text for text in said if term in text), term
