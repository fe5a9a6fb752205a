"""The real program on a real pseudo-terminal."""

import base64
import json
import os
import re
import signal
import sys
import termios
from pathlib import Path

import pytest
from terminal import RIGHT, Terminal


@pytest.fixture
def start():
    terminals = []

    def run(*arguments, size=(120, 40), **environment):
        terminals.append(Terminal([sys.executable, "-m", "initx", *arguments], size, environment))
        return terminals[-1]

    yield run
    for terminal in terminals:
        if terminal.fd >= 0:
            os.kill(terminal.pid, signal.SIGKILL)
            terminal.wait()


def opened(terminal):
    terminal.until("vanishing", "exploding", "stable", "q quit", absent="running")
    terminal.settle()
    return terminal


def busy(terminal):
    """With minutes of work under way."""
    terminal.send("24096x4096\r")
    terminal.until("running")
    return terminal


def assert_it_ends_sane(terminal, end, status):
    watcher = os.dup(terminal.fd)
    end()
    assert terminal.wait() == status
    assert termios.tcgetattr(watcher)[3] & termios.ECHO
    os.close(watcher)
    for mode, last in ((b"1049", b"l"), (b"25", b"h"), (b"1000", b"l")):  # screen, cursor, mouse
        assert re.findall(rb"\x1b\[\?" + mode + b"([hl])", terminal.output)[-1] == last


def cells(terminal):
    """A blank looks the same in any foreground."""
    return [
        [
            c if c.data != " " or c.reverse else (c.bg, c.underscore)
            for c in map(row.__getitem__, range(120))
        ]
        for row in map(terminal.screen.buffer.__getitem__, range(40))
    ]


def test_a_step_sends_little_and_leaves_what_a_full_repaint_would(start):
    terminal = opened(start(COLORTERM="truecolor"))
    for layer in (2, 3):
        before = len(terminal.output)
        terminal.send(RIGHT)
        terminal.until(f"activation · layer {layer} ", f"layer  {layer} /")
        terminal.settle(0.05)
        assert 0 < len(terminal.output) - before < 12_000
    terminal.send("jGe字é")
    terminal.until("naive-large:seed_offset=1字")
    terminal.send("\x1b")
    terminal.until("q quit")
    terminal.settle()
    patched = cells(terminal)
    for size in ((20, 5), (120, 40)):
        terminal.resize(size)
        terminal.settle(0.5)
    terminal.until("Comparison")
    assert cells(terminal) == patched


def test_a_burst_is_taken_in_order_ctrl_z_suspends_and_ctrl_c_quits_amid_long_work(start):
    terminal = opened(start("--depth", "9", NO_COLOR="", size=(80, 24)))
    assert len(colours(terminal)) > 3  # an empty NO_COLOR counts as unset
    terminal.send("n12\r\x1bc")
    terminal.until("initx propagate --depth 12", "Copied")
    (copied,) = re.findall(rb"\x1b]52;c;([^\x07]*)", terminal.output)
    assert base64.b64decode(copied) == b"initx propagate --depth 12"

    terminal.send("\x1a")
    while b"\x1b[?1049l" not in terminal.output:
        terminal.settle(0.05)
    terminal.screen.reset()
    os.kill(terminal.pid, signal.SIGCONT)
    terminal.until("Activation std", "Initializer", "initx propagate --depth 12")

    terminal.send("\x1b1")  # which Textual reads as one key, as it does the next three
    terminal.until("he_uniform", absent="initx propagate")
    terminal.send("\x1bl" + RIGHT)
    terminal.until("layer  3 /", absent="he_uniform")
    assert_it_ends_sane(busy(terminal), lambda: terminal.send("\x03"), 0)


@pytest.mark.parametrize("enter", ["\r", "\n"])
def test_a_burst_into_the_form_shows_on_the_screen_behind_it(start, enter):
    terminal = opened(start(size=(160, 48)))
    terminal.send(f"n12{enter}")
    assert terminal.until("relu · depth 12 ", "layer  1 / 12")


def test_learn_opens_the_course_and_enter_goes_on(start):
    terminal = start("learn", size=(80, 24))
    terminal.until("Lesson 1: One layer · 1 of 4", "std 0.996")
    terminal.send("\r\r\r")
    assert terminal.until("4 of 4", "Microscope", "= kept")


def colours(terminal):
    return {(c.fg, c.bg) for row in terminal.screen.buffer.values() for c in row.values()}


def test_a_plain_terminal_gets_ascii_and_sixteen_colours_and_sigterm_leaves_it_sane(start):
    terminal = opened(start("--depth", "9", "--ascii", TERM="screen", size=(80, 24)))
    busy(terminal).send("?")
    terminal.until("Help")
    assert terminal.output.isascii()
    assert not re.search(rb"[34]8;[25];", terminal.output)
    assert len(colours(terminal)) > 3
    assert_it_ends_sane(terminal, lambda: os.kill(terminal.pid, signal.SIGTERM), 143)


def test_no_color_selects_in_reverse_the_c_locale_gets_ascii_and_a_hang_up_ends_it(start):
    terminal = opened(start("--depth", "9", NO_COLOR="1", LANG="C", size=(80, 24)))
    terminal.send("1j")
    terminal.until("he_uniform  stable")
    assert colours(terminal) == {("default", "default")}
    rows = terminal.screen.buffer.values()
    assert "he_uniform" in "".join(c.data for row in rows for c in row.values() if c.reverse)
    assert terminal.output.isascii()
    busy(terminal).hang_up()
    assert terminal.wait() == -signal.SIGHUP


def test_a_saved_models_findings_and_fix_stay_on_the_terminal(start):
    saved = Path(__file__).parents[1] / "release" / "4b80b18" / "check_broken.json"
    terminal = start("explore", str(saved))
    terminal.until("Layers", "kaiming_normal_")
    terminal.send("q")
    assert terminal.wait() == 0
    left = terminal.output.rpartition(b"\x1b[?1049l")[2].decode().replace("\r", "")
    assert "error exploding" in left
    assert json.loads(saved.read_text())["fix"]["code"] in left


def test_a_table_of_all_layers_fits_the_terminal(start):
    terminal = start("propagate", "--depth", "2", "--trials", "3", "--all-layers", size=(80, 24))
    assert terminal.wait() == 0
    assert max(map(len, terminal.output.decode().splitlines())) <= 80
    assert b"variation" in terminal.output


def test_a_long_command_shows_progress_and_ctrl_c_ends_it_quietly(start):
    terminal = start("propagate", "--width", "2048", "--depth", "1000")
    terminal.until("simulating")
    terminal.send("\x03")
    assert terminal.wait() == 130
    assert b"Traceback" not in terminal.output
