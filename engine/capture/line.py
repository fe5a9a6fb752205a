"""The script's end of the line to initx. `run.py` has the other.

A request is answered by any number of messages with a `share`, and then by a result or an `error`.
Where there are requests, each `share` waits for a reply, which says whether to go on.
"""

import json
import os
from typing import TYPE_CHECKING, Any

from ..errors import CancelledError

if TYPE_CHECKING:
    from ..check.bench import Bench
    from ..results.starts import StartRace


class Line:
    def __init__(self, requests: bool) -> None:
        """From here on, what the script prints goes to stderr."""
        self._answers = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        self._requests = os.fdopen(os.dup(0)) if requests else None
        if requests:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def send(self, message: dict[str, Any]) -> None:
        self._answers.write(json.dumps(message, allow_nan=False) + "\n")
        self._answers.flush()

    def watch(self, share: float, race: "StartRace | None") -> None:
        self.send({"share": share, "race": race.to_dict() if race and self._requests else None})
        if self._requests and not json.loads(self._requests.readline()):
            raise CancelledError

    def serve(self, bench: "Bench") -> None:
        """Until initx hangs up. The explorer has the terminal by now."""
        from ..models.diary import failure_of

        nowhere = os.open(os.devnull, os.O_WRONLY)
        for descriptor in (1, 2):
            os.dup2(nowhere, descriptor)
        for text in self._requests or ():
            try:
                if "init" in (request := json.loads(text)):
                    self.send(bench.raced(request["init"], self.watch).to_dict())
                else:
                    # As text, since an inf is worth a mark on a chart and JSON has none.
                    figures = bench.figures(request["start"]).items()
                    self.send({"figures": {key: list(map(str, x)) for key, x in figures}})
            except Exception as failure:
                self.send({"error": str(failure_of(failure))})
