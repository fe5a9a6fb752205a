"""Why a symptom appears, and what to change."""

import numpy as np

from ..experiments.experiment import Experiment
from ..numbers import short
from ..results.findings import Finding, by_severity
from ..results.run import Figures
from ..schemes.scheme import Scheme
from .case import TUNE, Case, input_advice
from .drift_causes import why_drift
from .symptoms import Symptom, symptoms


def diagnose(experiment: Experiment, scheme: Scheme, figures: Figures) -> tuple[Finding, ...]:
    """Each finding says what happened, from which layer, why, and what to change."""
    case, found = Case(experiment, scheme, figures), list(symptoms(experiment, scheme, figures))
    codes = {symptom.code for symptom in found}
    return by_severity(
        Finding(
            s.code, s.severity, s.layer, "; ".join(filter(None, (s.what, _why(case, s, codes))))
        )
        for s in found
    )


def _why(case: Case, symptom: Symptom, codes: set[str]) -> str:
    """`codes` are those of all the run's symptoms."""
    if symptom.along:
        return why_drift(case, symptom.along)
    match symptom.code:
        case "symmetric":
            return "equal units get equal gradients and never part in training; use he_normal"
        case "overflow" | "gradient_overflow" | "underflow" | "gradient_underflow":
            return _range(case, symptom)
        case "gradient_vanishing" if "underflow" in codes:
            return "the activations underflowed, and a unit at zero passes nothing back"
        case "dead" | "vanishing" | "gradient_vanishing":
            return case.odd_weights or _silence(case)
        case "input_collapse":
            return _collapse(case)
        case "saturated":
            return _saturation(case, symptom.layer)
        case "dead_units" if not case.weights.random:
            return "these weights leave units without any input; draw them at random"
        case "dead_units":
            return case.odd_weights or (
                "with depth all inputs come to look alike, so a unit that is off for one is off "
                "for all; use a wider layer, a larger batch or leaky_relu"
            )
        case "attention_saturated":
            return case.odd_weights or (
                "the scores grow as the square of the query and key weights' gain, which is "
                f"{short(case.gain)} here, and a saturated softmax passes no gradient; "
                "use normal:std=0.02 or lecun_normal, behind a norm"
            )
        case "token_collapse":
            return (
                "each attention averages the tokens, and only the skip connection keeps them "
                "apart; use --residual scaled with --norm-position pre"
            )
    return ""


def _range(case: Case, symptom: Symptom) -> str:
    if symptom.layer == 0 and not symptom.code.startswith("gradient"):
        return "the input itself is out of range; scale it to about 1"
    wider = {"float16": "bfloat16 has float32's range", "float64": ""}
    delay = wider.get(case.experiment.dtype, "a wider format only delays it")
    if symptom.code == "gradient_underflow" and case.experiment.dtype == "float16":
        delay = f"scale the loss up; {delay}"
    why = case.odd_weights or case.wrong_scale or input_advice(case.figures)
    return "; ".join(filter(None, (why, delay))) or "mend the drift before it"


def _silence(case: Case) -> str:
    network, activation = case.network, case.network.activation
    if 0 in case.figures["activation_rms"]:
        return (
            f"{activation.name} passes nothing for a negative input, and at width "
            f"{network.width} all units can be off at once; widen it or use leaky_relu"
        )
    if activation.profile.limits and case.mismatch > 0:
        return f"{activation.name} is flat at its limits: {case.variances}; {case.remedy}"
    return case.wrong_scale or TUNE


def _saturation(case: Case, layer: int) -> str:
    activation = case.network.activation
    lead = f"the pre-activation std there is {short(case.figures['preactivation_std'][layer])}"
    if case.mismatch <= 0.1:
        return f"{lead}; {case.odd_weights or input_advice(case.figures) or 'add --norm layer'}"
    if activation.profile.holds:
        return f"{lead}: {case.variances}; use lecun_normal"
    return (
        f"{lead}: {case.variances}, though at depth only a gain that saturates it passes the "
        "gradient; use tanh, or smaller weights with --residual scaled"
    )


def _collapse(case: Case) -> str:
    """What does not depend on the input outlasts what does."""
    activation = case.network.activation
    offset = float(activation(np.zeros(1))[0][0])
    if case.bias:
        prop = "the biases hold the std up while the input's share dies"
    elif offset:
        prop = f"{activation.name}(0) = {offset:.2g} holds the std up while the input's share dies"
    else:
        prop = "each layer maps different inputs closer together"
    advice = case.odd_weights or case.wrong_scale or "use --residual scaled, or see `initx tune`"
    return f"{prop}; {advice}"
