"""Each mistake gets an alarm at its culprit, and its mended twin gets none."""

import pytest

TOKENS = """
    class Reader(nn.Module):
        def __init__(self, **options):
            super().__init__()
            self.embed, self.rnn = nn.Embedding(20, 16), nn.GRU(16, 16, **options)
            self.head = nn.Linear(16 * (1 + self.rnn.bidirectional), 20)
        def forward(self, ids):
            return self.head(self.rnn(self.embed(ids))[0])
    def text(by=1):
        ids = torch.randint(20, (8, 14))
        return ids[:, :12], ids[:, by : 12 + by]
    def next_token(logits, y):
        return fn.cross_entropy(logits.flatten(0, 1), y.flatten())
"""

LABELLED = (
    TOKENS
    + """
    class Labelled(Reader):
        def forward(self, ids, labels):
            return next_token(super().forward(ids)[:, :-1], labels[:, 1:])
    model = Labelled(batch_first=True, bidirectional={})
    optimizer = torch.optim.Adam(model.parameters())
    while True:
        ids = torch.randint(20, (4, 101))
        optimizer.zero_grad(); model(ids[:, :-1], ids[:, {}].clone()).backward(); optimizer.step()
"""
)

LOOP = """
    model = mlp()
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(1, 99):
        x, y = batch()
        loss = fn.cross_entropy(model(x), y)
        {}
"""

SAVED = """
    torch.save(mlp().state_dict(), "saved.pt")
    model, state = mlp(), torch.load("saved.pt")
    {}
    train(model)
"""

# fmt: off
CASES = {
    # The script with {} for the difference, the broken and the mended form, the code and the name.
    "new_head": ("model = mlp(); head = nn.Linear(16, 4); optimizer = torch.optim.Adam({}); model[2] = head; train(model, optimizer)",
        "model.parameters()", "[*model.parameters(), *head.parameters()]", "not_moving", "2.weight"),
    "no_step": (LOOP, "optimizer.zero_grad(); loss.backward()", "optimizer.zero_grad(); loss.backward(); optimizer.step()", "not_moving", "0.weight"),
    "cleared_too_soon": (LOOP, "loss.backward(); optimizer.zero_grad(); optimizer.step()", "loss.backward(); optimizer.step(); optimizer.zero_grad()", "bad_update", "zero_grad"),
    "never_cleared": (LOOP, "loss.backward(); optimizer.step()", "loss.backward(); optimizer.step(); model.zero_grad(False)", "bad_update", "zero_grad"),
    "accumulation_undone": (LOOP.format("{} and optimizer.zero_grad(); loss.backward(); step % 2 or optimizer.step()"), "True", "step % 2", "bad_update", "zero_grad"),
    "zero_rate": ("model = mlp(); optimizer = torch.optim.Adam(model.parameters()); warm = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: n / 100); train(model, optimizer, after=lambda step: {})",
        "None", "warm.step()", "not_moving", "0.weight"),
    "decayed_rate": ("model = mlp(); optimizer = torch.optim.Adam(model.parameters()); decay = torch.optim.lr_scheduler.StepLR(optimizer, {}, 0.01); train(model, optimizer, after=lambda step: decay.step())",
        "1", "1000", "not_moving", "0.weight"),
    "rounded": ("model = mlp().to(dtype := {}); train(model, torch.optim.Adam(model.parameters(), 1e-5), batch=lambda: (batch()[0].to(dtype), batch()[1]))",
        "torch.bfloat16", "torch.float32", "not_moving", "0.weight"),
    "eps_in_float16": ("model = mlp().half(); train(model, torch.optim.Adam(model.parameters(), 3e-3, eps={}), batch=lambda: (batch()[0].half(), batch()[1]))",
        "1e-8", "1e-2", "bad_update", "0.weight"),
    "detached": ("model = mlp(); train(lambda x: model[2](model[1](model[0](x)){}), torch.optim.Adam(model.parameters()))", ".detach()", "", "no_gradient", "0.weight"),
    "sigmoid_twice": ("train(nn.Sequential(*mlp(1), {}), loss=lambda out, y: fn.binary_cross_entropy_with_logits(out[:, 0], (y > 1).float()))", "nn.Sigmoid()", "", "loss_mismatch", "3"),
    "raw_scores": ("train(mlp(), loss=lambda out, y: fn.nll_loss(out{}, y))", "", ".log_softmax(1)", "loss_mismatch", "2"),
    "wrong_axis": ("train(nn.Sequential(*mlp(), nn.LogSoftmax({})), loss=fn.nll_loss)", "0", "1", "loss_mismatch", "3"),
    "column_and_row": ("train(mlp(1), loss=lambda out, y: fn.mse_loss(out{}, y.float()))", "", "[:, 0]", "loss_mismatch", "2"),
    "weights_crossed": ("train(mlp(1), loss=lambda out, y: (out{} * y.float()).mean())", "", "[:, 0]", "loss_mismatch", "2"),
    "huge_targets": ("train(mlp(1), loss=lambda out, y: (out[:, 0] - {} * y).square().mean())", "1e5", "0.5", "loss_mismatch", "2"),
    "out_of_reach": ("train(nn.Sequential(*mlp(8), nn.Sigmoid()), loss=fn.mse_loss, batch=lambda: (x := batch()[0], x{}))", "", ".sigmoid()", "loss_mismatch", "3"),
    "signed_labels": ("train(mlp(1), loss=lambda out, y: fn.binary_cross_entropy_with_logits(out[:, 0], (y > 1).float(){}))", " * 2 - 1", "", "loss_mismatch", "2"),
    "unshifted": (TOKENS + "    train(Reader(batch_first=True), loss=next_token, batch=lambda: text({}))", "0", "1", "loss_mismatch", "cross_entropy()"),
    "shifted_twice": (TOKENS + "    train(Reader(batch_first=True), loss=next_token, batch=lambda: text({}))", "2", "1", "loss_mismatch", "cross_entropy()"),
    "shifted_inside_too": (LABELLED.format("False", "{}"), "1:", ":-1", "loss_mismatch", "cross_entropy()"),
    "both_ways_at_length": (LABELLED.format("{}", ":-1"), "True", "False", "sees_ahead", "rnn"),
    "both_ways": (TOKENS + "    train(Reader(batch_first=True, bidirectional={}), loss=next_token, batch=text)", "True", "False", "sees_ahead", "rnn"),
    "time_first": (TOKENS + "    train(Reader(batch_first={}), loss=lambda out, y: fn.cross_entropy(out[:, -1], y[:, 0] % 3), batch=text)", "False", "True", "examples_mixed", "rnn"),
    "time_first_tokens": (TOKENS + "    train(Reader(batch_first={}), loss=next_token, batch=text)", "False", "True", "examples_mixed", "rnn"),
    "one_example": ("x, y = batch(); train(mlp(), batch=lambda: (x[{}], y))", "[0] * 32", ":", "constant_input", "input"),
    "scaled_twice": ("train(nn.Sequential(nn.Hardtanh(), nn.Linear(8, 4, bias=False)), batch=lambda: (batch()[0]{}, batch()[1]))", " * 3 + 20", "", "constant_input", "1"),
    "norm_of_one": ("train(nn.Sequential(*mlp(1), {}), loss=lambda out, y: fn.mse_loss(out[:, 0], y / 3))", "nn.LayerNorm(1)", "", "input_ignored", "3"),
    "copied_out": ("model = mlp(); model.gain = nn.Parameter(torch.tensor(1.0)); train(model, loss=lambda out, y: fn.cross_entropy(out * model.gain{}, y))", ".item()", "", "no_gradient", "gain"),
    "plain_dict": ("model = mlp(); model.heads = {}(dict(a=nn.Linear(4, 4))); train(lambda x: model.heads['a'](model[2](model[0](x))), torch.optim.Adam(model.parameters()))", "dict", "nn.ModuleDict", "not_moving", "heads.a.weight"),
    "eval_first": ("train(mlp(middle=lambda: nn.BatchNorm1d(16)).{}())", "eval", "train", "wrong_mode", "1"),
    "eval_later": ("model = mlp(middle=lambda: nn.BatchNorm1d(16)); train(model, after=lambda step: step == 4 and model.eval(){})", "", ".train()", "wrong_mode", "1"),
    "other_keys": (SAVED.format("model.load_state_dict({ {} + k: v for k, v in state.items()}, strict=False)"), "'module.'", "''", "not_loaded", "0.weight"),
    "never_loaded": (SAVED.format("{}; model[0].requires_grad_(False)"), "model.state_dict().update(state)", "model.load_state_dict(state)", "not_loaded", "0.weight"),
    "wiped": (SAVED.format("model.load_state_dict(state); [x.reset_parameters() for x in model[{}::2]]"), "0", "2", "overwritten", "0.weight"),
    "on_a_copy": ("model = mlp(); nn.init.orthogonal_(model[0].weight{}); train(model)", ".detach().clone()", "", "initialized_copy", "0.weight"),
    "tie_replaced": (TOKENS + "    model = Reader(batch_first=True); model.head.weight = model.embed.weight; {}; train(model, loss=next_token, batch=text)",
        "model.embed.weight = nn.Parameter(torch.randn(20, 16) / 4)", "model.embed.weight.data /= 4", "untied", "head.weight"),
    "huge_rate": ("model = mlp(); train(model, torch.optim.Adam(model.parameters(), {}))", "30.0", "0.03", "large_update", "2.weight"),
}
# fmt: on


@pytest.mark.parametrize("case", CASES)
def test_a_mistake_is_named_at_its_culprit_and_its_mended_twin_gets_no_alarm(case, follow):
    body, broken, mended, code, name = CASES[case]
    result = follow(body.replace("{}", broken), fix=True)
    alarms = {(x.code, x.name): x for x in result.runs[0].findings if x.severity != "note"}
    assert (code, name) in alarms, result
    assert alarms[code, name].cause.in_code
    if alarms[code, name].severity == "error" and not alarms[code, name].step:
        assert not result.fix or result.fix.code is None
    twin = follow(body.replace("{}", mended))
    assert twin.runs[0].headline == "stable", twin


def test_a_mistake_in_the_loop_gets_its_line(follow, script):
    body = "train(nn.Sequential(*mlp(), nn.Softmax(1)))"
    lines = script(body).read_text().splitlines()
    number = lines.index("        value = loss(model(x), y)") + 1
    assert f"train.py:{number}." in follow(body).runs[0].findings[0].message


def test_the_first_nan_is_named_by_its_step_and_its_operation(follow):
    result = follow(
        """
        class Logged(nn.Module):
            def forward(self, x):
                return x.log()
        steps = iter(range(99))
        def positive():
            x, y = batch()
            return x.exp() * (-1 if next(steps) == 37 else 1), y
        train(nn.Sequential(Logged(), mlp()), batch=positive)
        """,
        steps=90,
    )
    ((code, name, step),) = [(x.code, x.name, x.step) for x in result.runs[0].findings]
    assert (code, name, step, result.script["updates"]) == ("overflow", "0.log()", 37, 38)


@pytest.mark.parametrize(
    ("middle", "spoil", "code"),
    [
        ("nn.ReLU", "model[0].bias.data -= 50", "dead"),
        ("nn.Tanh", "model[0].weight.data *= 50", "saturated"),
    ],
)
def test_units_that_get_stuck_are_named_at_the_next_snapshot(middle, spoil, code, follow):
    body = f"model = mlp(middle={middle})\ndef after(step):\n    if step == 10: {spoil}\ntrain(model, after=after)"
    found = [(x.code, x.name, x.step) for x in follow(body, steps=40).runs[0].findings]
    assert found[0] == (code, "1", 16)
