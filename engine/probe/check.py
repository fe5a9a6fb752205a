"""`check`: measures a user's model, judges it, and looks for a fix."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from ..errors import InputError, quoted
from ..experiments.options import OPTIONS
from ..notation import syntax
from ..notation.data import Data
from ..numbers import finite
from ..results.check import Check
from .fix import find_fix
from .inputs import dtype_name, read_inputs
from .judge import judge
from .measure import Subject, measure
from .target import loaded
from .trace import Trace

_read_mode = syntax.choice("train", "eval", training="train", evaluation="eval")


@dataclass(frozen=True)
class _Settings:
    """The flags, read before any of the user's code runs."""

    input_shape: object
    vocabulary: object
    data: Data | None
    batch: object
    seed: int
    mode: str
    device: torch.device | None
    fix: bool
    histograms: bool
    progress: Callable[[float], None]


def _settings(
    *,
    input_shape: object = None,
    vocabulary: object = None,
    input: object = None,
    batch: object = None,
    seed: object = 1,
    mode: object = "train",
    device: object = None,
    fix: bool = True,
    histograms: bool = False,
    progress: Callable[[float], None] = lambda share: None,
) -> _Settings:
    return _Settings(
        input_shape,
        vocabulary,
        None if input is None else Data.read(input),
        batch,
        OPTIONS["seed"].read(seed, "seed"),
        _read_mode(mode, "mode"),
        None if device is None else _read_device(device),
        fix,
        histograms,
        progress,
    )


def _read_device(given: object) -> torch.device:
    try:
        device = torch.device(str(given))
    except RuntimeError:
        raise InputError(f"unknown device {quoted(given)}; use cpu, cuda, cuda:1 or mps") from None
    try:
        torch.zeros(1, device=device).item()
    except Exception:  # each missing backend fails in a way of its own
        raise InputError(f"the device {quoted(given)} is not available to this PyTorch") from None
    return device


def check(model: object, inputs: object = None, **options: Any) -> Check:
    """Takes the keywords of `_settings`."""
    if not isinstance(model, nn.Module):
        raise InputError(f"check takes a torch.nn.Module, not {quoted(type(model).__name__)}")
    return _check(type(model).__name__, model, inputs, _settings(**options))


def check_target(target: str, **options: Any) -> Check:
    """The same for `model.py:build`, which is built under the seed."""
    settings = _settings(**options)
    with loaded(target, settings.seed) as (model, inputs):
        return _check(target, model, inputs, settings)


def _check(label: str, model: nn.Module, given: object, settings: _Settings) -> Check:
    _require_measurable(model)
    seed = settings.seed
    inputs = read_inputs(
        model, given, settings.input_shape, settings.vocabulary, settings.data, settings.batch, seed
    )
    subject = Subject(model, inputs, settings.mode, settings.device)
    with subject.lent(seed):
        trace = measure(subject, seed, settings.histograms)
    judgement, fix, tries = judge(trace), None, itertools.count(1)
    if settings.fix and not judgement.ok:
        # The number of tries is not known ahead, so each covers a share of what is left.
        fix = find_fix(subject, seed, judgement, lambda: settings.progress(1 - 0.6 ** next(tries)))

    experiment = {
        "target": label,
        "input_shape": list(inputs.first.shape),
        "input_dtype": dtype_name(inputs.first),
        "input": settings.data and settings.data.path,
        "seed": seed,
        "mode": settings.mode,
        "device": str(subject.place),
        "dtype": trace.dtype,
        "depth": len(trace.layers) - 1,
        "loss": "random" if trace.loss is None else "model",
    }
    runs, notes = (judgement.run(label, seed),), (*inputs.notes, *_notes(trace))
    return Check(experiment, runs, notes, _parameters(trace), _loss(trace), fix)


def _require_measurable(model: nn.Module) -> None:
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise InputError("TorchScript hides a module's layers; check the model before scripting")
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        if tensor.is_meta:
            raise InputError(
                f"{quoted(name)} is on the meta device and has no values; call to_empty and "
                "initialize the model first"
            )
        if isinstance(tensor, nn.Parameter) and not is_lazy(tensor) and tensor.is_inference():
            raise InputError(
                f"{quoted(name)} was made under torch.inference_mode and can have no gradient; "
                "build the model outside it"
            )


def _notes(trace: Trace) -> list[str]:
    variation = trace.layers[0].figures["input_variation"]
    if math.isnan(variation) or variation == 0:
        return ["The batch has no two different examples, so input collapse cannot show."]
    return []


def _parameters(trace: Trace) -> tuple[dict[str, Any], ...]:
    layers = {name: layer.index for name, (layer, _) in trace.first_uses().items()}
    return tuple(
        parameter.tensor.to_dict()
        | {
            "layer": layers.get(name),
            "trainable": parameter.trainable,
            "gradient_std": finite(parameter.gradient.std) if parameter.gradient else None,
        }
        for name, parameter in trace.parameters.items()
    )


def _loss(trace: Trace) -> dict[str, Any]:
    entropy = trace.cross_entropy
    return {
        "value": finite(trace.loss),
        "cross_entropy": entropy and finite(entropy.value),
        "classes": entropy and entropy.classes,
        "estimated": entropy and entropy.estimated,
    }
