"""Which line of a build is running, and what it is doing there."""

import os
import sys
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import torch

from ..user_errors import is_installed, site_of

_OURS = tuple(f"{Path(file).parent}{os.sep}" for file in (torch.__file__, __file__))
"""With the separator, so that torchvision's files are not taken for PyTorch's."""
_LOADERS = {"load_state_dict", "from_pretrained", "load_file", "_load", "_legacy_load"}


class Caller(NamedTuple):
    site: str
    chooses: bool
    """Whether it is a constructor's own line, and no default of PyTorch's."""
    loads: bool
    starts: bool = False
    """Whether it chooses within the initializer of a model on the meta device."""


def running_line() -> Caller:
    """The innermost line outside PyTorch and libraries' helpers such as `normal_`.

    For a load it is the user's own line, as a library's loader tells them nothing.
    """
    frame: FrameType | None = sys._getframe(1)
    site, own, default, constructing, loads = "", "", "", False, False
    while frame:
        file, function = frame.f_code.co_filename, frame.f_code.co_name
        if function == "run_initializer" and file.startswith(_OURS):
            site = own if loads and own else site or default
            return Caller(site, not default, loads, starts=not default)
        helper = function.endswith("_") and not function.endswith("__") and is_installed(file)
        if not site and file.startswith(_OURS):
            if function in ("reset_parameters", "_reset_parameters", "__init__"):
                default = site_of(file, frame.f_lineno)
        elif not (site or helper or file.startswith("<frozen") or file.endswith("/copy.py")):
            site = site_of(file, frame.f_lineno)
        own = own or ("" if is_installed(file) else site_of(file, frame.f_lineno))
        constructing |= bool(site) and function == "__init__"
        loads |= function in _LOADERS and (function[0] != "_" or file.startswith(_OURS))
        frame = frame.f_back
    return Caller(own if loads and own else site, constructing and not default, loads)
