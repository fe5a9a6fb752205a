"""A recurrent cell as three parameters with a section for each gate, however it is stored.

| Framework | Input weight | Recurrent weight | Biases |
| --- | --- | --- | --- |
| PyTorch | weight_ih_l0 | weight_hh_l0 | bias_ih_l0 and bias_hh_l0 |
| Keras | kernel | recurrent_kernel | bias, which for a GRU has two rows |
| Equinox | weight_ih | weight_hh | bias, and for a GRU bias_n |
| Flax, fused | dense_i/kernel | dense_h/kernel | beside either kernel |
| Flax, by gate | ii/kernel, if/kernel... | hi/kernel, hf/kernel... | beside some of the kernels |
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .layers import LayerWeights, Weights
from .slices import Slice

_GATES = {1: "", 3: "rzn", 4: "ifgo"}
_TITLES = {
    "i": "input gate",
    "f": "forget gate",
    "g": "cell gate",
    "o": "output gate",
    "r": "reset gate",
    "z": "update gate",
    "n": "new gate",
}

_NAMES = (
    r"(?P<cell>.*?)(?P<what>weight|bias)_(?P<of>[ih])h(?P<number>_l\d+(_reverse)?)?",
    r"(?P<cell>(.*[./])?)(dense_)?(?P<of>[ih])(?P<gate>[ifgorzn])?_?[./](?P<what>kernel|bias)",
    r"(?P<cell>(.*[./])?)((?P<of>recurrent)_)?(?P<what>kernel|bias)(_(?P<gate>n))?",
)


@dataclass(frozen=True)
class _CellTensor:
    name: str
    piece: Slice
    what: str
    """weight, recurrent or bias."""
    gate: str | None


def cells_in(entries: Sequence[tuple[str, Slice]]) -> Iterator[tuple[list[str], LayerWeights]]:
    """Each cell, after the names of the entries that it is made of."""
    found: dict[str, list[_CellTensor]] = {}
    for name, piece in entries:
        if match := next(filter(None, (re.fullmatch(names, name) for names in _NAMES)), None):
            said = match.groupdict()
            weight = "weight" if said["of"] in ("i", None) else "recurrent"
            what = "bias" if said["what"] == "bias" else weight
            member = _CellTensor(name, piece, what, said.get("gate"))
            found.setdefault(said["cell"] + (said.get("number") or ""), []).append(member)
    for path, members in found.items():
        if cell := _cell(path.rstrip("./"), members):
            yield [member.name for member in members], cell


def _cell(path: str, members: Sequence[_CellTensor]) -> LayerWeights | None:
    recurrent = [member for member in members if member.what == "recurrent"]
    if not recurrent or len(recurrent[0].piece.shape) < 2:
        return None
    first = recurrent[0].piece
    state = first.shape[1] if first.units_first else first.shape[-2]
    count = len(recurrent) if recurrent[0].gate else first.units // state
    count = count if count in _GATES else 4  # PyTorch's proj_size narrows an LSTM's state
    gates = _GATES[count] or "-"
    # Keras alone puts a GRU's update gate first.
    stored = "zrn" if count == 3 and recurrent[0].name.endswith("recurrent_kernel") else gates
    width = first.units if recurrent[0].gate else first.units // count
    parts = {}
    for what in ("weight", "recurrent", "bias"):
        own = [member for member in members if member.what == what]
        sections: dict[str, list[Slice]] = {gate: [] for gate in gates}
        for member in own:
            for term in _terms(member):
                letters = member.gate or stored
                pieces = term.split(len(letters))
                if not set(letters) <= set(gates) or {p.units for p in pieces} != {width}:
                    return None
                for gate, piece in zip(letters, pieces, strict=True):
                    sections[gate].append(piece)
        if all(sections.values()):
            titles = tuple(_TITLES[gate] for gate in _GATES[count])
            parts[what] = Weights(_name(own), tuple(map(tuple, sections.values())), titles)
        elif own or what != "bias":
            return None
    return LayerWeights(path, "cell", parts)


def _terms(member: _CellTensor) -> list[Slice]:
    """Keras stores a GRU's two biases as the rows of one."""
    piece = member.piece
    if member.what != "bias" or len(piece.shape) != 2:
        return [piece]
    *stack, _, units = piece.index
    return [replace(piece, index=(*stack, row, units)) for row in range(piece.shape[0])]


def _name(members: Sequence[_CellTensor]) -> str:
    """`a + b` for a sum, and `cell/{ii,if,ig,io}/kernel` for gates that are stored apart."""
    order = "".join(_GATES.values())
    names = [m.piece.name for m in sorted(members, key=lambda m: order.find(m.gate or "i"))]
    if len(members) == 1 or not all(member.gate for member in members):
        return " + ".join(names)
    steps = zip(*(re.split(r"(\W)", name) for name in names), strict=True)
    return "".join(step[0] if len(set(step)) == 1 else f"{{{','.join(step)}}}" for step in steps)
