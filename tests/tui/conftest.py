import asyncio
import gc
import json
import re
import time
from itertools import takewhile
from pathlib import Path

import pytest
from textual import events
from textual._compositor import Compositor
from textual.css.stylesheet import Stylesheet
from textual.keys import _character_to_key, key_to_character

import initx
from initx.engine.experiments.examples import experiment_from
from initx.tui.app import Explorer
from initx.tui.state import simulations
from initx.tui.state.course import Place
from initx.tui.state.session import Session

paint, parse_rules = Compositor.render_update, Stylesheet._parse_rules
propagate = simulations.propagate
shared = {}
"""Work that every app would otherwise do again: its parsed styles, and its quick simulations."""


def parse_rules_once(sheet, css, **options):
    key = css, *options.values(), *sheet._variables.values()
    if key not in shared:
        shared[key] = parse_rules(sheet, css, **options)
    return shared[key]


def propagate_once(experiment, request, *watchers):
    if experiment.input or not simulations.is_quick(experiment):
        return propagate(experiment, request, *watchers)
    if (experiment, request) not in shared:
        shared[experiment, request] = propagate(experiment, request, *watchers)
    return shared[experiment, request]


class Screen:
    """The explorer without a terminal: keys go in, and text comes out."""

    def __init__(self, subject, size, **view):
        self.session, self.copied, self._text = Session(subject, **view), [], None
        self.session.wait(0.15 if self.session.nearly_done else 0)
        self._run = (runner := asyncio.Runner()).run
        self._stop, self._closed = runner.close, False
        self.app = Explorer(self.session)
        self.app.copy_to_clipboard = self.copied.append
        self._context = self.app.run_test(size=size)
        self.pilot = self._run(self._context.__aenter__())

    def close(self):
        if self._closed:
            return
        self._closed = True
        try:
            self._run(self._context.__aexit__(None, None, None))
        finally:
            self._stop()

    async def _settle(self):
        """Until the loop has gone round a few times with nothing to do. No clock is involved."""
        quiet = 0
        while self.app.is_running and not self.app.return_code and quiet < 3:
            await asyncio.sleep(0)
            quiet = quiet + 1 if not self.app.held_input and self.app.settled else 0
        assert not self.app.return_code, self.app._exception

    def send(self, *inputs):
        """All at once, as over a slow link."""

        async def send():
            for event in inputs:
                self.app.post_message(event.set_sender(self.app))
            await self._settle()

        self._text = None
        self._run(send())
        return self

    def press(self, keys):
        return self.type(key.replace("esc", "escape") for key in keys.split())

    def type(self, keys):
        async def made():
            return [
                events.Key(_character_to_key(k), k)
                if len(k) == 1
                else events.Key(k, key_to_character(k))
                for k in keys
            ]

        return self.send(*self._run(made()))

    def paste(self, text):
        return self.send(events.Paste(text))

    def mouse(self, text, *kinds):
        """Mouse events on the first cell of some text on the screen."""
        y, row = next((y, row) for y, row in enumerate(self.text.split("\n")) if text in row)
        x = row.index(text)
        return self.send(*(kind(None, x, y, 0, 0, 1, False, False, False) for kind in kinds))

    def click(self, text):
        return self.mouse(text, events.MouseDown, events.MouseUp)

    def resize(self, size):
        self._text = None
        self._run(self.pilot.resize_terminal(*size))
        return self

    def draw(self):
        """What is on the screen now."""

        async def draw():
            for _ in range(4):  # a change, its layout, the resized widgets' changes, their layout
                await self._settle()
                self.app.screen._on_timer_update()
            if self.app.screen.is_modal:
                self.app.screen.refresh()  # its picture of what lies behind it
            update = paint(self.app.screen._compositor, True, self.app._background_screens)
            return ["".join(strip.text for strip in row) for row in update.strips]

        return "\n".join(self._run(draw()))

    @property
    def text(self):
        """What is on the screen once the work is done."""
        while self._text is None:
            jobs = self._jobs()
            for job in jobs:
                job.thread.join(120)  # a job tells the app only after it is marked as done
            text = self.draw()
            self._text = text if self._jobs() <= jobs else None  # drawing may start more work
        return self._text

    def _jobs(self):
        session = self.session
        races = session._races.jobs if session._races else []
        rivals = session._rivals.jobs if session._rivals else []
        return {*session.jobs, *races, *rivals, session.tuning, session.lens.job} - {None}

    @property
    def words(self):
        """The text without its line breaks and the frames' sides."""
        return " ".join(self.text.translate(dict.fromkeys(map(ord, "│┃▁▂▃▄▅▆▇"), " ")).split())

    def pane(self, title):
        """The words inside the frame that has this title."""
        rows = self.text.splitlines()
        top = next(y for y, row in enumerate(rows) if f" {title}" in row)
        left = max(map(rows[top][: rows[top].index(f" {title}")].rfind, "╭┏"))
        inside = takewhile(lambda row: row[left] in "│┃", rows[top + 1 :])
        return " ".join(" ".join(re.split("[│┃]", row[left + 1 :])[0] for row in inside).split())

    def row(self, *words):
        rows = self.text.splitlines()
        found = [row for row in rows if all(word in row for word in words)]
        assert found, "\n".join(rows)
        return found[0]

    def until(self, *patterns):
        """The first screen that matches all of them, while the work goes on."""
        deadline, now = time.monotonic() + 60, self.draw()
        while not all(re.search(pattern, now) for pattern in patterns):
            assert time.monotonic() < deadline, f"{patterns} never appeared on\n{now}"
            self._run(asyncio.sleep(0.05))
            now = self.draw()
        self._text = None
        return now


@pytest.fixture
def explore(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # `draw` lays out and paints, when it is wanted. test_terminal.py sees the frames in between.
    monkeypatch.setattr("textual.screen.UPDATE_PERIOD", 60)
    monkeypatch.setattr(Compositor, "render_update", lambda *arguments, **options: None)
    monkeypatch.setattr(Stylesheet, "_parse_rules", parse_rules_once)
    monkeypatch.setattr(simulations, "propagate", propagate_once)
    screens, thresholds = [], gc.get_threshold()
    gc.freeze()  # as the program does, or each test would walk over every imported framework
    gc.set_threshold(50_000)

    def start(
        init=None, size=(120, 40), report=None, lesson=None, ascii=False, live=None, **options
    ):
        if isinstance(report, dict):
            Path("saved.json").write_text(json.dumps(report))
            report = initx.load("saved.json")
        subject = Place(lesson) if lesson else report or experiment_from(init, **options)
        screens.append(Screen(subject, size, ascii=ascii, live=live))
        return screens[-1]

    yield start
    for screen in screens:
        screen.close()
    gc.set_threshold(*thresholds)
