"""A simulated network built again from PyTorch's own modules, with the same weights and input."""

import torch
from torch import nn

from initx.engine.experiments.experiment import Experiment
from initx.engine.simulation.draws import Draws
from initx.engine.simulation.simulate import TrialData

ACTIVATIONS = {
    "linear": nn.Identity,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "softplus": nn.Softplus,
    "mish": nn.Mish,
}
NORMS = {"none": nn.Identity, "batch": nn.BatchNorm1d, "layer": nn.LayerNorm, "rms": nn.RMSNorm}


class Residual(nn.Module):
    def __init__(self, scale, *steps):
        super().__init__()
        self.scale, self.branch = scale, nn.Sequential(*steps)

    def forward(self, x):
        return x + self.scale * self.branch(x)


def twin(scheme, **options):
    """(model, input) for a dense stack, as docs/commands.md describes its layers."""
    experiment = Experiment.parse(scheme, **options)
    network, (scheme,) = experiment.network, experiment.schemes
    draws, layers = Draws(experiment, scheme, experiment.seed_of(scheme)), []
    for _ in range(network.depth):
        weights, bias = draws.parameters(network.kernel)
        linear = nn.Linear(*weights.shape, bias=bias is not None, dtype=torch.float64)
        linear.weight.data = torch.from_numpy(weights.T.copy())
        if bias is not None:
            linear.bias.data = torch.from_numpy(bias)
        f = ACTIVATIONS[network.activation.name](*network.activation.arguments)
        norm = NORMS[network.norm](network.width, eps=1e-5)
        pre, post = ([norm], []) if network.norm_position == "pre" else ([], [norm])
        if network.residual == "none":
            layers += [linear, *pre, f, *post]
        else:
            layers += [Residual(network.branch_scale, *pre, f, linear), *post]
    return nn.Sequential(*layers).double(), torch.from_numpy(TrialData.of(experiment).input)
