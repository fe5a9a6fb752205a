"""Holds `initx check` against sound, planted, mistaken and pretrained models.

    python scripts/survey_check.py [SECTION [MODEL ...]]

It needs the `dev` extra, and timm, torchvision and diffusers. `pretrained` downloads three models.
"""

import copy
import math
import re
import statistics
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import Any

import torch
from models import architectures, faults, pairs
from models import trained as learned
from torch import nn

import initx

PLANTED_FAULTS = ("one_layer_x100", "one_constant", "zero_norm_scales")


def built(name: str) -> tuple[nn.Module, Any]:
    torch.manual_seed(0)
    return architectures.MODELS[name]()


def alarms(report: Any) -> list[Any]:
    return [finding for finding in report.runs[0].findings if finding.severity != "note"]


def brief(report: Any) -> str:
    return ", ".join(f"{f.severity} {f.code} at {f.name}" for f in alarms(report)[:3]) or "no alarm"


def call(model: nn.Module, inputs: Any) -> Any:
    if isinstance(inputs, dict):
        return model(**inputs)
    return model(*inputs) if isinstance(inputs, tuple) else model(inputs)


def loss_of(output: Any) -> torch.Tensor:
    """The model's own loss, else a fixed random projection of its first output."""
    if isinstance(output, dict):
        values = [value for value in output.values() if torch.is_tensor(value)]
        scalars = [value for value in values if not value.ndim]
        output = sum(scalars) if scalars else values[0]
    output = output[0] if isinstance(output, tuple) else output
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(7))
    return (output * weights).sum() if output.ndim else output


def changed_by(code: str | None, model: nn.Module) -> set[str]:
    before = {name: p.detach().clone() for name, p in model.named_parameters()}
    exec(code or "", {"model": model})
    return {name for name, p in model.named_parameters() if not p.equal(before[name])}


def sound(names: Sequence[str]) -> None:
    """No error, and few warnings, at the libraries' own initialization; and what a check costs."""
    worst, ratios = Counter[str](), []
    for name in names or architectures.MODELS:
        report = initx.check(lambda name=name: built(name), fix=False)
        model, inputs = built(name)
        runs: list[Callable[[], object]] = [
            lambda model=model, inputs=inputs: loss_of(call(model, inputs)).backward(),
            lambda model=model, inputs=inputs: initx.check(model, inputs, fix=False),
        ]
        seconds: list[list[float]] = [[], []]
        for _ in range(2):
            for taken, run in zip(seconds, runs, strict=True):
                model.zero_grad()
                start = time.process_time()
                run()
                taken.append(time.process_time() - start)
        ratios.append(min(seconds[1]) / min(seconds[0]))
        worst[alarms(report)[0].severity if alarms(report) else "none"] += 1
        print(f"{name:16} {ratios[-1]:4.1f}× a bare pass  {brief(report)}", flush=True)
    print(f"sound: {dict(worst)}; median cost {statistics.median(ratios):.2f}× a bare pass")


def planted(names: Sequence[str]) -> None:
    """Mended means back within 3 times, no norm scale left stuck, and nothing else changed."""
    for fault in PLANTED_FAULTS:
        tally = Counter[str]()
        for name in names or architectures.PLANTED:
            model, inputs = built(name)
            sound_stds = {
                n: float(p.detach().std()) for n, p in model.named_parameters() if p.numel() > 1
            }
            if not (culprits := faults.FAULTS[fault](model)):
                print(f"{fault:17} {name:13} does not apply")
                continue
            report = initx.check(model, inputs)
            places = {*culprits, *(culprit.rpartition(".")[0] for culprit in culprits)}
            named = any(finding.name in places for finding in alarms(report))
            touched = changed_by(report.fix and report.fix.code, model)
            parameters = [model.get_parameter(culprit) for culprit in culprits]
            if fault == "zero_norm_scales":
                restored = _all_learn(model, inputs, parameters)
            else:
                restored = 1 / 3 < float(parameters[0].detach().std()) / sound_stds[culprits[0]] < 3
            mended = restored and bool(touched) and touched <= set(culprits)
            tally.update(applies=1, named=named, mended=mended)
            why = (
                ""
                if mended
                else f"  {len(touched - set(culprits))} others; {report.fix and report.fix.reason}"
            )
            print(
                f"{fault:17} {name:13} named={named} mended={mended}  {brief(report)}{why}",
                flush=True,
            )
        print(f"{fault}: {dict(tally)}")


def _all_learn(model: nn.Module, inputs: Any, scales: Sequence[torch.Tensor]) -> bool:
    """Within three steps, since a sound zero at a branch's end holds up what lies before it."""
    optimizer, learning = torch.optim.Adam(model.parameters(), 1e-3), set()
    for _ in range(3):
        optimizer.zero_grad()
        loss_of(call(model, inputs)).backward()
        learning |= {id(p) for p in scales if p.grad is None or p.grad.any()}
        optimizer.step()
    return len(learning) == len(scales)


def uniform(names: Sequence[str]) -> None:
    """All weights at one std: whether that harms training, beside whether `check` says so."""
    for name in names or architectures.PLANTED:
        reference = _trained_loss(*built(name))
        for fault in ("all_std_1", "all_std_1e-4"):
            model, inputs = built(name)
            faults.FAULTS[fault](model)
            report, loss = initx.check(model, inputs), _trained_loss(model, inputs)
            fixed = (
                _trained_loss(model, inputs)
                if changed_by(report.fix and report.fix.code, model)
                else None
            )
            print(
                f"{fault:13} {name:13} loss {loss:7.3g} (sound {reference:.3g}, fixed "
                f"{fixed and round(fixed, 2)})  {brief(report)}",
                flush=True,
            )


def _trained_loss(model: nn.Module, inputs: Any) -> float:
    """After 30 steps of Adam at the better of two rates, on its own loss or on made-up labels."""
    finals = []
    for rate in (3e-4, 3e-3):
        trained = copy.deepcopy(model)
        optimizer = torch.optim.Adam(trained.parameters(), rate, fused=True)
        for _ in range(30):
            output = call(trained, inputs)
            if torch.is_tensor(output):
                loss = nn.functional.cross_entropy(
                    output, torch.arange(len(output)), label_smoothing=0.1
                )
            elif "loss" in output:
                loss = output["loss"]
            else:  # a diffusion model learns to give its noisy input back
                given = next(iter(inputs.values()))
                loss = (output["sample"][:, : given.shape[1]] - given).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        finals.append(float(loss.detach().nan_to_num(math.inf)))
    return min(finals)


def mistakes(names: Sequence[str]) -> None:
    """The broken model has an alarm at the culprit that the mended one lacks."""
    tally = Counter[str]()
    for name in names or pairs.CASES:
        build, culprit, _ = pairs.CASES[name]
        broken, mended = (initx.check(lambda build=build, b=b: build(b)) for b in (True, False))
        found = [
            {f.code for f in alarms(report) if re.search(culprit, f.name or "")}
            for report in (broken, mended)
        ]
        tally.update(named=bool(found[0] - found[1]), mended_ok=mended.ok, cases=1)
        print(
            f"{name:19} {brief(broken)} | mended: {brief(mended)}\n    "
            f"{broken.fix and broken.fix.reason}",
            flush=True,
        )
    print(f"mistakes: {dict(tally)}")


def trained(names: Sequence[str]) -> None:
    """How many fixes lower a trained model's accuracy, and how many sound models get an error."""
    _harm({name: learned.MODELS[name] for name in names or learned.MODELS}, learned.REGIMES)


def held_out(names: Sequence[str]) -> None:
    builds = {name: learned.HELD_OUT[name] for name in names or learned.HELD_OUT}
    _harm(builds, learned.HELD_OUT_REGIMES)


def _harm(builds: dict[str, learned.Build], regimes: dict[str, learned.Regime]) -> None:
    tally = Counter[str]()
    for (name, build), (how, regime) in product(builds.items(), regimes.items()):
        model = learned.train(build, regime)
        before = learned.accuracy(model)
        for (data, batch), saved in product(learned.batches().items(), (False, True)):
            mended = learned.reloaded(build, model)
            report = initx.check(mended if saved else model, batch)
            changed = changed_by(report.fix and report.fix.code, mended)
            harmed = learned.accuracy(mended) < before
            sound = data == "own" and before > 0.8
            tally.update(checks=1, fixes=bool(changed), harmed=harmed, sound=sound)
            tally.update(errors=sound and not report.ok, alarms=sound and bool(alarms(report)))
            if harmed or (sound and alarms(report)):
                after = f"{before:.0%} → {learned.accuracy(mended):.0%}"
                print(f"{name}, {how}, {data}, saved={saved}: {after}  {brief(report)}", flush=True)
    print(f"trained: {dict(tally)}")


def pretrained(names: Sequence[str]) -> None:
    import timm
    from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

    hub, text = "distilbert/distilgpt2", ["The weather was fine, so we walked down to the harbour."]
    text.append("A network learns only if its gradient can reach every layer.")
    ids = torch.tensor([row[:11] for row in AutoTokenizer.from_pretrained(hub)(text).input_ids])

    def language(added: int) -> tuple[nn.Module, Any]:
        model = AutoModelForCausalLM.from_pretrained(hub)
        if added:
            model.resize_token_embeddings(50257 + added, mean_resizing=False)
            nn.init.normal_(model.transformer.wte.weight[-added:])
        return model, {"input_ids": ids, "labels": ids}

    def classifier(std: float) -> tuple[nn.Module, Any]:
        model = AutoModelForSequenceClassification.from_pretrained(
            hub, num_labels=5, pad_token_id=0
        )
        nn.init.normal_(model.score.weight, std=std)
        return model, {"input_ids": ids, "labels": torch.tensor([1, 3])}

    def sentiment() -> tuple[nn.Module, Any]:
        """Its head is trained, small, and very sure."""
        name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
        words = AutoTokenizer.from_pretrained(name)(["A lovely film.", "A dreadful film."])
        return AutoModelForSequenceClassification.from_pretrained(name), torch.tensor(
            words.input_ids
        )

    def resnet(std: float | None) -> tuple[nn.Module, Any]:
        model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10)
        if std:
            nn.init.normal_(model.fc.weight, std=std)
        return model, torch.randn(4, 3, 96, 96)

    cases: dict[str, Callable[[], tuple[nn.Module, Any]]] = {
        "distilgpt2": lambda: language(0),
        "distilgpt2+rows": lambda: language(8),
        "distilgpt2+head": lambda: classifier(0.02),
        "distilgpt2+loud": lambda: classifier(1),
        "sentiment": sentiment,
        "resnet18+head": lambda: resnet(None),
        "resnet18+loud": lambda: resnet(3),
    }
    for name in names or cases:
        build = cache(cases[name])
        report = initx.check(lambda build=build: build())
        model, _ = build()
        touched = sorted(changed_by(report.fix and report.fix.code, model))
        print(
            f"{name:16} {brief(report)}; changed {touched}; {report.notes}\n    "
            f"{report.fix and report.fix.reason}"
        )
        if report.fix and report.fix.after:
            print(
                f"    first loss {report.fix.before.cross_entropy} → "
                f"{report.fix.after.cross_entropy}"
            )


SECTIONS = {
    run.__name__: run for run in (sound, planted, uniform, mistakes, trained, held_out, pretrained)
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for section in sys.argv[1:2] or SECTIONS:
        SECTIONS[section](sys.argv[2:])
