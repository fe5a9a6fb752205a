"""Models that cannot learn as meant. Each factory returns (model, inputs); seed PyTorch first."""

import torch
from torch import nn
from torch.nn import functional as fn
from torch.utils.checkpoint import checkpoint

WIDTH = VOCABULARY = 64
_NEXT = torch.randint(VOCABULARY, (VOCABULARY, 3), generator=torch.Generator().manual_seed(0))


def text(batch=8, length=32):
    """Tokens and their targets. Each token is one of three that may follow the last."""
    tokens = [torch.randint(VOCABULARY, (batch,))]
    for _ in range(length):
        tokens.append(_NEXT[tokens[-1], torch.randint(3, (batch,))])
    tokens = torch.stack(tokens, 1)
    return tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()


class _Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = (nn.LayerNorm(WIDTH, bias=False) for _ in range(2))
        shapes = [(1, 3), (1, 1), (1, 4), (4, 1)]
        self.qkv, self.out, self.up, self.down = (
            nn.Linear(a * WIDTH, b * WIDTH, bias=False) for a, b in shapes
        )

    def forward(self, x):
        q, k, v = self.qkv(self.first(x)).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        mixed = fn.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(fn.gelu(self.up(self.second(x))))


class GPT(nn.Module):
    def __init__(self, init=lambda weight: nn.init.normal_(weight, std=0.02)):
        super().__init__()
        self.tokens, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(32, WIDTH)
        self.blocks = nn.Sequential(*(_Block() for _ in range(3)))
        self.norm = nn.LayerNorm(WIDTH, bias=False)
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.head.weight = self.tokens.weight
        for weight in self.parameters():
            if weight.ndim > 1:
                init(weight)

    def forward(self, ids, targets):
        hidden = self.blocks(self.tokens(ids) + self.places(torch.arange(ids.shape[1])))
        return fn.cross_entropy(self.head(self.norm(hidden)).flatten(0, 1), targets.flatten())


def held_out_loss(model, steps=200, rate=1e-3):
    """Trains a model of `text` on fresh batches. A sound GPT ends near 1.34."""
    torch.manual_seed(0)
    optimizer = torch.optim.AdamW(model.parameters(), rate, betas=(0.9, 0.95))
    for _ in range(steps):
        optimizer.zero_grad()
        model(*text()).backward()
        optimizer.step()
    with torch.no_grad():
        return model(*text(128)).item()


def slipped_gpt():
    """The 0.02 is taken as the mean, so the std is 1."""
    return GPT(lambda weight: nn.init.normal_(weight, 0.02)), text()


def heavy_tails():
    """Its activations reach 1e11. Its weights look trained."""
    layers = [nn.Linear(64, 64, bias=False) for _ in range(12)]
    for layer in layers:
        layer.weight.data = torch.distributions.StudentT(3.0).sample((64, 64))
    return nn.Sequential(*(x for layer in layers for x in (layer, nn.ReLU()))), torch.randn(32, 64)


def wrecked():
    """Too high a rate has left every attention row on one token, and activations past 1,000."""
    model = GPT()
    held_out_loss(model, 150, 0.3)
    return model, text()


def all_frozen():
    return GPT().requires_grad_(False), text()


class _Checkpointed(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH).requires_grad_(False)
        self.body = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, ids, targets):
        hidden = checkpoint(self.body, self.embed(ids), use_reentrant=True)
        return fn.cross_entropy(self.head(hidden).flatten(0, 1), targets.flatten())


def cut_by_checkpoint():
    """The real backward pass leaves the body's gradients None."""
    return _Checkpointed(), text()


class _Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up, self.down = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        for parameter in *self.gate.parameters(), *self.down.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x):
        return x + self.gate(x) * self.down(fn.gelu(self.up(x)))


def zero_times_zero():
    """A zero gate on a zero projection: each waits for the other, for ever."""
    model = nn.Sequential(
        nn.Linear(WIDTH, WIDTH), *(_Gated() for _ in range(3)), nn.Linear(WIDTH, 10)
    )
    return model, torch.randn(32, WIDTH)


BROKEN = [heavy_tails, wrecked, all_frozen, cut_by_checkpoint, zero_times_zero]
