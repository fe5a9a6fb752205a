"""Sound loops of many shapes are followed, and get no alarm."""

import json

import pytest

LOOPS = {
    "accumulation": """
        model = mlp()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(1, 99):
            x, y = batch()
            (loss := fn.cross_entropy(model(x), y) / 3).backward()
            log(loss, (step - 1) // 3)
            if step % 3 == 0:
                optimizer.step()
                optimizer.zero_grad()
    """,
    "by_hand": """
        model = mlp()
        for step in range(99):
            x, y = batch()
            model.zero_grad()
            log(fn.cross_entropy(model(x), y), step).backward()
            for p in model.parameters():
                p.data.add_(p.grad, alpha=-0.1)
    """,
    "bare_tensors": """
        w1, w2 = (torch.randn(8, 16) / 3).requires_grad_(), (torch.randn(16, 4) / 8).requires_grad_()
        for step in range(99):
            x, y = batch()
            w1.grad = w2.grad = None
            log(fn.cross_entropy((x @ w1).relu() @ w2, y), step).backward()
            with torch.no_grad():
                w1 -= 0.1 * w1.grad
                w2 -= 0.1 * w2.grad
    """,
    "returned_gradients": """
        model = mlp()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(99):
            x, y = batch()
            found = torch.autograd.grad(log(fn.cross_entropy(model(x), y), step), [*model.parameters()])
            for p, gradient in zip(model.parameters(), found):
                p.grad = gradient
            optimizer.step()
    """,
    "closure": """
        model, (x, y) = mlp(), batch(256)
        optimizer = torch.optim.LBFGS(model.parameters(), 0.05, max_iter=3)
        def closure():
            optimizer.zero_grad()
            (loss := fn.cross_entropy(model(x), y)).backward()
            return loss
        for step in range(99):
            log(fn.cross_entropy(model(x), y), step)
            optimizer.step(closure)
    """,
    "scaler": """
        model, scaler = mlp(), torch.amp.GradScaler("cpu", init_scale=2.0**22)
        optimizer, step = torch.optim.Adam(model.parameters()), 0
        x, y = batch()
        while True:
            with torch.autocast("cpu", torch.float16):
                loss = fn.cross_entropy(model(x), y)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            if all(p.grad.isfinite().all() for p in model.parameters()):
                log(loss, step)
                step += 1
            scaler.step(optimizer)
            scaler.update()
    """,
    "compiled_with_dropout": """
        net = torch.compile(mlp(middle=nn.Dropout), fullgraph=True)
        steps = iter(range(99))
        train(net, loss=lambda out, y: log(fn.cross_entropy(fn.dropout(out, 0.2), y), next(steps)))
    """,
    "checkpoint_outside": """
        from torch.utils.checkpoint import checkpoint
        first, rest, steps = nn.Linear(8, 8), mlp(), iter(range(99))
        train(
            lambda x: checkpoint(rest, first(x), use_reentrant=True),
            torch.optim.Adam([*first.parameters(), *rest.parameters()]),
            lambda out, y: log(fn.cross_entropy(out, y), next(steps)),
        )
    """,
    "carried_state": """
        class Reader(nn.Module):
            def __init__(self):
                super().__init__()
                self.cell, self.head = nn.GRU(8, 16), nn.Linear(16, 4)
        model, state = Reader(), None
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(99):
            x, y = batch(60)
            out, state = model.cell(x.view(10, 6, 8), state)
            optimizer.zero_grad()
            log(fn.cross_entropy(model.head(out).flatten(0, 1), y), step).backward()
            optimizer.step()
            state = state.detach()
    """,
    "target_network": """
        import copy
        model = mlp()
        target, steps = copy.deepcopy(model), iter(range(99))
        def loss(out, y):
            with torch.no_grad():
                wanted = 1 + 0.9 * target(batch()[0]).max(1).values
            return log(fn.mse_loss(out.gather(1, y[:, None])[:, 0], wanted), next(steps))
        train(model, loss=loss)
    """,
    "derivatives_in_the_loss": """
        model = mlp(1, nn.Tanh)
        optimizer, x = torch.optim.Adam(model.parameters()), batch()[0].requires_grad_()
        for step in range(99):
            (slope,) = torch.autograd.grad((u := model(x)).sum(), x, create_graph=True)
            optimizer.zero_grad()
            log((slope.sum(1, keepdim=True) - u - 1).square().mean(), step).backward()
            optimizer.step()
    """,
    "attack_in_eval_mode": """
        model = mlp(middle=lambda: nn.BatchNorm1d(16))
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(99):
            (x, y), delta = batch(), torch.zeros(32, 8, requires_grad=True)
            for _ in range(3):
                fn.cross_entropy(model.eval()(x + delta), y).backward()
                delta.data += 0.01 * delta.grad.sign()
            optimizer.zero_grad()
            log(fn.cross_entropy(model.train()(x + delta.detach()), y), step).backward()
            optimizer.step()
    """,
    "new_optimizers": """
        model = mlp()
        for step in range(99):
            optimizer = torch.optim.SGD(model.parameters(), 0.1) if step % 2 == 0 else optimizer
            x, y = batch()
            optimizer.zero_grad()
            log(fn.cross_entropy(model(x), y), step).backward()
            optimizer.step()
    """,
    "sparse": """
        table, mixing = nn.Embedding(50, 4, sparse=True), torch.eye(32).to_sparse()
        optimizer = torch.optim.SparseAdam(table.parameters())
        for step in range(99):
            ids = torch.randint(50, (32,))
            optimizer.zero_grad(set_to_none=False)
            log(fn.cross_entropy(torch.sparse.mm(mixing, table(ids)), ids % 4), step).backward()
            optimizer.step()
    """,
    "attack_in_between": """
        model = mlp()
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(99):
            x, y = batch()
            (slope,) = torch.autograd.grad(fn.cross_entropy(model(x.requires_grad_()), y), x)
            optimizer.zero_grad()
            log(fn.cross_entropy(model(x.detach() + 0.1 * slope.sign()), y), step).backward()
            optimizer.step()
    """,
}

LOG = """
        def log(loss, step):
            print([step, loss.item()], file=open("losses", "a"), flush=True)
            return loss
"""


@pytest.mark.parametrize("name", LOOPS)
def test_a_sound_loop_gets_no_alarm_and_its_losses_are_the_scripts_own(name, follow, tmp_path):
    result = follow(LOG + LOOPS[name])
    assert not isinstance(result, str), result
    assert result.runs[0].headline == "stable", result
    logged = [json.loads(line) for line in (tmp_path / "losses").read_text().splitlines()]
    expected = [sum(loss for at, loss in logged if at == step) for step in range(8)]
    assert result.script["updates"] == 8
    assert result.history.loss.tolist() == pytest.approx(expected, rel=1e-6)
    times = 3 if name == "accumulation" else 1
    # A scaler's pass is played again in float32.
    exact = pytest.approx(times * logged[0][1], rel=1e-3 if name == "scaler" else 1e-6)
    assert result.loss["value"] == exact
    assert all(p["gradient_std"] is not None for p in result.parameters if p["trainable"])
    assert list(result.history.snapshots) == [1, 2, 4, 8]


def test_two_networks_that_take_turns_carry_the_scripts_names(follow):
    result = follow("""
        maker, critic = mlp(8), mlp(1)
        made_by, judged_by = torch.optim.Adam(maker.parameters()), torch.optim.SGD(critic.parameters(), 0.1)
        for _ in range(99):
            fake = maker(torch.randn(32, 8))
            critic.zero_grad()
            fn.softplus(-critic(batch()[0])).mean().backward()
            fn.softplus(critic(fake.detach())).mean().backward()
            judged_by.step()
            maker.zero_grad()
            fn.softplus(-critic(fake)).mean().backward()
            made_by.step()
    """)
    assert result.runs[0].headline == "stable", result
    assert result.runs[0].names[1:7] == tuple(
        f"{n}.{i}" for n in ("maker", "critic") for i in range(3)
    )
    assert [(x["class"], x["groups"][0]["parameters"][0]) for x in result.optimizers] == [
        ("SGD", "critic.0.weight"),
        ("Adam", "maker.0.weight"),
    ]


def test_the_history_has_the_scripts_rates_gradients_and_updates(follow, tmp_path):
    result = follow("""
        import json
        model, rows = mlp(), []
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(99):
            optimizer.param_groups[0]["lr"] = rate = 0.1 / (1 + step)
            x, y = batch()
            optimizer.zero_grad()
            fn.cross_entropy(model(x), y).backward()
            weight = model[0].weight
            rows.append([rate, weight.grad.norm().item(), weight.norm().item(), weight.std(correction=0).item()])
            json.dump(rows, open("rows", "w"))
            optimizer.step()
    """)
    rates, norms, sizes, stds = zip(*json.loads((tmp_path / "rows").read_text()), strict=True)
    history = result.history
    assert result.optimizers[0]["groups"][0]["rates"] == list(rates)
    assert history.gradient_norm["0.weight"] == pytest.approx(norms, rel=1e-5)
    ratios = [rate * norm / size for rate, norm, size in zip(rates, norms, sizes, strict=True)]
    assert history.update_ratio["0.weight"] == pytest.approx(ratios, rel=1e-4)
    for step, run in {0: result.runs[0], **history.snapshots}.items():
        assert step == 8 or run.at("weight_std", 1) == pytest.approx(stds[step], rel=1e-6)


def test_following_a_script_does_not_change_its_course(follow, script, tmp_path):
    body = """
        model = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 4))
        def after(step):
            if step == 10:
                torch.save(model.state_dict(), "weights.pt")
                raise SystemExit
        train(model, after=after)
    """
    torch = pytest.importorskip("torch")
    follow(body, steps=20, histograms=True)
    followed = torch.load(tmp_path / "weights.pt")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.chdir(tmp_path)
        exec(script(body).read_text(), {})
    bare = torch.load(tmp_path / "weights.pt")
    assert all(torch.equal(followed[name], bare[name]) for name in bare)


def test_a_long_run_keeps_evenly_spaced_updates_and_the_last(follow):
    result = follow("train(nn.Linear(8, 4))", steps=600)
    assert result.history.steps == (*range(0, 600, 4), 599)
    assert list(result.history.snapshots) == [*(2**n for n in range(10)), 600]


def test_a_fix_is_confirmed_with_the_scripts_optimizer_and_mends_the_script(follow):
    body = """
        net = nn.Sequential(nn.Linear(8, 32), *(x for _ in range(10) for x in (nn.ReLU(), nn.Linear(32, 32))))
        {}
        train(net, torch.optim.SGD(net.parameters(), 0.05))
    """
    broken = follow(body.format(""), steps=20, fix=True)
    training, code = broken.fix.training, broken.fix.code
    assert (training.optimizer, training.on) == ("SGD", "fresh batches")
    assert code.startswith("# Here `model` is net.")
    mended = follow(body.format(f"exec({code!r}, {{'model': net}})"), steps=20)
    assert mended.ok and mended.history.loss[-5:].mean() < broken.history.loss[-5:].mean() - 1
