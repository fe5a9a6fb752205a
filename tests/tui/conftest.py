import time

import pytest

from initx.engine.experiments.examples import experiment_from
from initx.tui.desk import Desk
from initx.tui.frame import composed
from initx.tui.session import Session

NAMED = {"space": " ", "esc": "escape"}


class Screen:
    """The explorer without a terminal: keys go in, and text comes out."""

    def __init__(self, subject, size, **view):
        self.size, self.copied, self.ended = size, [], False
        self.session = Session(subject, **view)
        self.desk = Desk(self.session, self)

    def quit(self):
        self.ended = True

    def copy_to_clipboard(self, text):
        self.copied.append(text)

    def press(self, keys):
        for key in keys.split():
            self.desk.press(NAMED.get(key, key))
            self.draw()
        return self

    def type(self, text):
        for character in text:
            self.desk.press(character)
            self.draw()
        return self

    def draw(self):
        """What is on the screen now."""
        rows = composed(self.desk.draw(*self.size), *self.size, self.session.view.ascii)
        assert [len(row) for row in rows] == [self.size[0]] * self.size[1]
        return "\n".join("".join(character for character, _ in row) for row in rows)

    def wait(self, seconds=120):
        for job in self.session.jobs:
            job.thread.join(seconds)

    @property
    def text(self):
        """What is on the screen once the work is done."""
        self.wait()
        if tuning := self.desk.commands.tuning:
            tuning.thread.join(120)
            self.draw()
            self.wait()
        return self.draw()

    def row(self, *words):
        return next(row for row in self.text.splitlines() if all(word in row for word in words))

    def until(self, text):
        for _ in range(6000):
            if text in (now := self.draw()):
                return now
            time.sleep(0.01)
        raise AssertionError(f"{text} never appeared on\n{now}")


@pytest.fixture
def explore(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    screens = []

    def start(init=None, size=(160, 48), report=None, ascii=False, **options):
        screens.append(Screen(report or experiment_from(init, **options), size, ascii=ascii))
        return screens[-1]

    yield start
    for screen in screens:
        screen.desk.commands.stop_tuning()
        screen.session.close()
