"""Small PyTorch models for the tests of `check`. Each builder returns (model, inputs)."""

import itertools
import math
from functools import partial

import torch
from torch import nn
from torch.nn import functional

he = nn.init.kaiming_normal_


def normal(std):
    return partial(nn.init.normal_, std=std)


class Wired(nn.Module):
    """A module whose forward is a function of itself and its inputs."""

    def __init__(self, run, **parts):
        super().__init__()
        self.run = run
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.run(self, *inputs)


def _drawn(layer, init):
    if init:
        init(layer.weight)
        nn.init.zeros_(layer.bias)
    return layer


def mlp(widths, init=None, activation=nn.ReLU, norm=None):
    layers = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [_drawn(nn.Linear(inputs, outputs), init), *([norm(outputs)] if norm else [])]
        layers.append(activation())
    return nn.Sequential(*layers[: -2 if norm else -1]), torch.randn(32, widths[0])


def convnet(depth, init=None, channels=16):
    layers = []
    for index in range(depth):
        conv = nn.Conv2d(channels if index else 3, channels, 3, padding=1)
        layers += [_drawn(conv, init), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers), torch.randn(4, 3, 12, 12)


def resnet(blocks, norm=nn.BatchNorm2d, zero_last=False):
    def forward(block, x):
        out = block.norm2(block.conv2(functional.relu(block.norm1(block.conv1(x)))))
        out += x
        return functional.relu(out, inplace=True)

    def block():
        convs = {f"conv{i}": _drawn(nn.Conv2d(8, 8, 3, padding=1), he) for i in (1, 2)}
        made = Wired(forward, **convs, norm1=norm(8), norm2=norm(8))
        if zero_last:
            nn.init.zeros_(made.norm2.weight)
        return made

    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10)
    model = nn.Sequential(nn.Conv2d(3, 8, 3), *(block() for _ in range(blocks)), *head)
    return model, torch.randn(4, 3, 10, 10)


def unet():
    def pair(inputs, outputs):
        convs = nn.Conv2d(inputs, outputs, 3, padding=1), nn.Conv2d(outputs, outputs, 3, padding=1)
        return nn.Sequential(convs[0], nn.ReLU(), convs[1], nn.ReLU())

    def forward(net, x):
        skips = []
        for down in net.downs:
            skips.append(down(x))
            x = functional.max_pool2d(skips[-1], 2)
        for up in net.ups:
            x = up(torch.cat([skips.pop(), functional.interpolate(x, scale_factor=2)], 1))
        return net.out(x)

    downs = nn.ModuleList(pair(size, 8) for size in (3, 8, 8, 8))
    ups = nn.ModuleList(pair(16, 8) for _ in range(4))
    return Wired(forward, downs=downs, ups=ups, out=nn.Conv2d(8, 2, 1)), torch.randn(2, 3, 32, 32)


def recurrent(kind, init=None):
    model = Wired(
        lambda net, ids: net.head(net.core(net.table(ids))[0][:, -1]),
        table=nn.Embedding(50, 32),
        core=kind(32, 64, batch_first=True),
        head=nn.Linear(64, 5),
    )
    if init:
        init(model.core.weight_hh_l0)
    return model, torch.randint(50, (4, 40))


def unrolled_gru():
    """Its gradient fades over time, as any fresh recurrent net's does."""

    def forward(net, x):
        state = torch.zeros(len(x), 16)
        for step in net.read(x).unbind(1):
            gate, new = (step + net.recur(state)).chunk(2, 1)
            state = gate.sigmoid() * state + (1 - gate.sigmoid()) * new.tanh()
        return net.head(state)

    parts = {"read": nn.Linear(8, 32), "recur": nn.Linear(16, 32), "head": nn.Linear(16, 3)}
    return Wired(forward, **parts), torch.randn(4, 40, 8)


def language_model(head_std=0.02, width=64, vocabulary=200, tied=False, own_loss=False, blocks=3):
    def block(net, x):
        query, key, value = net.qkv(net.norm1(x)).chunk(3, -1)
        future = torch.ones(x.shape[1], x.shape[1]).triu(1).bool()
        scores = (query @ key.mT / math.sqrt(width)).masked_fill(future, -math.inf)
        x = x + net.out(scores.softmax(-1) @ value)
        return x + net.mlp(net.norm2(x))

    def forward(net, ids):
        x = net.tokens(ids) + net.positions(torch.arange(ids.shape[1]))
        logits = net.head(net.norm(net.blocks(x)))
        if not own_loss:
            return logits
        return logits, functional.cross_entropy(logits.flatten(0, 1), ids.roll(-1, 1).flatten())

    def parts():
        return {
            "norm1": nn.LayerNorm(width),
            "norm2": nn.LayerNorm(width),
            "qkv": nn.Linear(width, 3 * width),
            "out": nn.Linear(width, width),
            "mlp": mlp([width, 2 * width, width], activation=nn.GELU)[0],
        }

    model = Wired(
        forward,
        tokens=nn.Embedding(vocabulary, width),
        positions=nn.Embedding(16, width),
        blocks=nn.Sequential(*(Wired(block, **parts()) for _ in range(blocks))),
        norm=nn.LayerNorm(width),
        head=nn.Linear(width, vocabulary, bias=False),
    )
    if tied:
        model.head.weight = model.tokens.weight
    for parameter in model.parameters():
        if parameter.ndim > 1:
            nn.init.normal_(parameter, std=0.02)
    nn.init.normal_(model.head.weight, std=head_std)
    return model, torch.randint(vocabulary, (4, 16))


def encoder(layers):
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    return nn.TransformerEncoder(layer, layers), torch.randn(4, 10, 32)


def adapted(zero_both=False):
    """A frozen layer with a low-rank branch that starts at zero."""
    model = Wired(
        lambda net, x: net.base(x) + net.up(net.down(x)),
        base=nn.Linear(32, 32).requires_grad_(False),
        down=nn.Linear(32, 4, bias=False),
        up=nn.Linear(4, 32, bias=False),
    )
    for layer in (model.up, model.down)[: 1 + zero_both]:
        nn.init.zeros_(layer.weight)
    return model, torch.randn(16, 32)


def changed(built, name, change):
    """The same model with one parameter changed in place."""
    with torch.no_grad():
        change(built[0].get_parameter(name))
    return built


def raw_memory(built):
    """What `to_empty` leaves, made repeatable: zeros, small integers and stray bit patterns."""
    model = built[0].to("meta").to_empty(device="cpu")
    for index, tensor in enumerate(model.state_dict().values()):
        if tensor.is_floating_point():
            bits = torch.randint((1, 1000, 0x7E000000)[index % 3], tensor.shape, dtype=torch.int32)
            tensor.copy_(bits.view(torch.float32))
    return model, built[1]


def touched(report, model):
    """Runs the report's fix, and returns the names of the parameters that it changed."""
    before = {name: parameter.clone() for name, parameter in model.named_parameters()}
    exec(report.fix.code, {"model": model})
    return [name for name, now in model.named_parameters() if not now.equal(before[name])]


def codes(report, severity="error"):
    return {finding.code for finding in report.runs[0].findings if finding.severity == severity}


def finding(report, code):
    return next(finding for finding in report.runs[0].findings if finding.code == code)
