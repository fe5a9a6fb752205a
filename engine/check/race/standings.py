"""A tournament as a result: how each start stands, and what that comes to in words."""

from dataclasses import replace

import numpy as np

from ...errors import listed, quoted
from ...numbers import counted, finite
from ...results.starts import Standing, StartRace
from .tournament import Entrant, Tournament


def under_way(race: Tournament) -> StartRace:
    return _of(race, [_standing(entrant, "") for entrant in race.entrants], "")


def finished(race: Tournament) -> StartRace:
    starts = []
    for entrant in race.ranked:
        starts.append(standing := _standing(entrant, _outcome(race, entrant)))
        starts += (replace(standing, name=name, same_as=entrant.name) for name in entrant.twins)
    return _of(race, starts, _verdict(race))


def _of(race: Tournament, starts: list[Standing], verdict: str) -> StartRace:
    batches = len(race.feed.training()), len(race.feed.held_out(race.steps))
    return StartRace(race.steps, tuple(starts), race.optimizer, *batches, verdict)


def _standing(entrant: Entrant, outcome: str) -> Standing:
    """While a start is still finding its rate, its line is that of the run in progress."""
    if not entrant.runs:
        return Standing(entrant.name, None, np.zeros(0), None, entrant.code)
    latest = entrant.runs[-1]
    shown = entrant.first if latest.ended or latest.seed else latest
    return Standing(
        entrant.name,
        finite(entrant.loss),
        np.array(shown.losses, float),
        entrant.spread,
        entrant.code,
        outcome,
        shown.rate,
        len(entrant.counted),
    )


def _outcome(race: Tournament, entrant: Entrant) -> str:
    if finite(entrant.loss) is None:
        return "diverged"
    if entrant.first.dropped:
        return "dropped"
    if entrant is race.best:
        return "best"
    return "behind" if race.beats(race.best, entrant) else "level"


def _verdict(race: Tournament) -> str:
    best, own, winner = race.best, race.own, race.winner
    if not race.has_learned(best):
        return (
            f"No start learns in {counted(race.steps, 'step')}, so the race tells little. Give it "
            "more steps, or look at the rate and the labels."
        )
    level = [x for x in race.ranked if x is best or not race.beats(best, x)]
    names = listed((quoted(x.name) for x in level), "and")
    tie = f"There is no clear difference between {names}." if len(level) > 1 else ""
    if winner:
        lead = f"The start {quoted(winner.name)} clearly beats the model's own."
        return f"{lead} {'' if own in level else tie}".strip()
    if tie or len(race.entrants) == 1:
        return (
            tie
            or "The model's own start learns, and no other changes the model, as a note explains."
        )
    return "The model's own start is clearly the best."
