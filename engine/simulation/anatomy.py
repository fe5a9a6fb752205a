"""A simulated network as the judge sees it, and the findings that only its settings can give."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from ..arrays import Array
from ..diagnosis.anatomy import Anatomy, Makeup, Matrix, Series
from ..diagnosis.decades import ERROR_DECADES
from ..diagnosis.symptoms import first
from ..experiments.experiment import Experiment
from ..kernel import Kernel
from ..names import spoken
from ..network.architecture import kernels_in, leaves
from ..network.operations import Activate, Norm, Operation
from ..network.precision import FORMATS
from ..network.profile import LINEAR
from ..numbers import short
from ..results.findings import Cause, Finding
from ..results.run import Figures
from ..schemes.distributions import Constant
from ..schemes.scheme import Scheme
from ..theory.predict import predict


def anatomy_of(experiment: Experiment, scheme: Scheme) -> Anatomy:
    network = experiment.network
    rows, residual = math.prod(experiment.output_shape[:-1]), network.residual != "none"
    tokens = network.positions[0] if network.transformer else 1

    def matrix(kernel: Kernel, activated: bool) -> Matrix:
        recipe = scheme.recipe(kernel)
        weights = recipe.weights
        copies = not (weights.random or isinstance(weights, Constant))
        return Matrix(
            spoken(scheme.label),
            kernel.fan_in,
            weights.mean,
            weights.std,
            network.activation.profile if activated else LINEAR,
            network.dropout if activated else 0.0,
            recipe.bias.rms if recipe.bias else 0.0,
            max(weights.bounds, key=abs) if copies else 0.0,
            normed=network.norm != "none" and not residual,
        )

    def makeup(layer: Operation) -> Makeup:
        kinds, kernels = [type(step) for step in leaves(layer)], kernels_in(layer)
        activated, width = Activate in kinds, kernels[-1].outputs
        return Makeup(
            rows * width,
            width,
            matrices=tuple(matrix(kernel, activated) for kernel in kernels),
            activation=network.activation.profile if activated else None,
            merges=(2 if network.transformer else 1) if residual and activated else 0,
            norms=kinds.count(Norm),
            post_norm=Norm in kinds and not network.normalized_stream,
            norm_count=(rows if network.norm == "batch" else width) if Norm in kinds else math.inf,
            # The t-th token attends to t tokens, so the mean entropy is that of ln t.
            even_entropy=math.lgamma(tokens + 1) / tokens,
        )

    @cache
    def borderless(tensor: str) -> Array:
        return np.asarray(
            getattr(predict(experiment, scheme, padding=False), f"{tensor}_std")[:, 0]
        )

    distinct = {id(layer): layer for layer in network.layers}
    made = {key: makeup(layer) for key, layer in distinct.items()}
    source = Makeup(math.prod(experiment.input_shape), network.kernel.inputs)
    same_width = ", or delta_orthogonal" if network.kernel.inputs <= network.width else ""
    hints = {
        "gain": "`initx tune` finds what holds",
        "branches": "--residual zero" if network.residual == "scaled" else "--residual scaled",
        "padding": f"Use a larger --spatial{same_width}.",
        "mse": "Use --loss random to leave the output out.",
        "width": "Widen it, or see the spread with --trials.",
    }
    return Anatomy(
        [source, *(made[id(layer)] for layer in network.layers)],
        np.maximum(np.arange(-1, network.depth), 0),
        [Series(np.arange(1, network.depth + 1))],
        experiment.dtype,
        mse=experiment.loss == "mse",
        strict=True,
        hints=hints,
        borderless=borderless if network.kernel.window else None,
    )


def symmetry(experiment: Experiment, scheme: Scheme) -> Iterator[Finding]:
    """Units stay alike unless a bias, dropout or a skip connection from the input parts them."""
    network = experiment.network
    recipe = scheme.recipe(network.kernel)
    parted = recipe.bias or network.dropout
    skipped = network.residual != "none" and not (network.projects or network.transformer)
    if isinstance(recipe.weights, Constant) and network.width > 1 and not (parted or skipped):
        where = "inside each branch" if network.transformer else "of each layer"
        effect = f"All units {where} are the same. They get equal gradients, and so never part."
        cause = Cause(f"Every weight is {recipe.weights.value:g}.", "Use he_normal.")
        yield Finding("symmetric", "error", 1, effect, cause)


def remarks(experiment: Experiment, figures: Figures) -> Iterator[Finding]:
    """What an explosion does to a script's own statistics and to its mse loss."""
    sums = np.finfo(FORMATS[experiment.dtype].arithmetic)
    sizes, gradients = figures["activation_rms"], figures["gradient_std"]
    layer = first(sizes > math.sqrt(float(sums.max) / math.prod(experiment.output_shape)))
    if layer is not None and sizes[layer] < math.inf:
        cause = Cause(f"The activations' squares add up to more than {sums.dtype} holds.")
        effect = (
            f"From layer {layer} a plain np.std or an mse loss turns inf, while the values "
            "themselves are still finite."
        )
        yield Finding("variance_overflow", "warning", layer, effect, cause)
    output, depth = figures["activation_std"][-1], experiment.network.depth
    if experiment.loss == "mse" and output > 10**ERROR_DECADES:
        cause = Cause("The mse gradient is (output − target) / batch.")
        if output == math.inf:
            effect = "So the overflowed output makes every gradient inf or nan."
            yield Finding("double_penalty", "note", depth, effect, cause)
        elif gradients.max() / 10 > gradients[-1]:
            effect = (
                f"So the exploded output starts it at {short(gradients[-1])}, and the weights "
                "grow it again."
            )
            yield Finding("double_penalty", "note", depth, effect, cause)
