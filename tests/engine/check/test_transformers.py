"""Models from `transformers` configs, whose unlike modules differ by decades."""

import math

import pytest

import initx

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
TEXT = {"vocab_size": 300, "intermediate_size": 64, "pad_token_id": 0, **SIZES}


def text_model(kind, head, **settings):
    config = transformers.AutoConfig.for_model(kind, **TEXT | settings)
    ids = torch.randint(1, 300, (4, 12))
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    labels = {"labels": ids} if head.endswith("LM") else {}
    return getattr(transformers, f"AutoModel{head}").from_config(config), labels | inputs


@pytest.mark.parametrize(
    ("kind", "head", "settings"),
    [
        ("gpt2", "ForCausalLM", {}),
        ("gpt2", "", {}),
        ("llama", "ForCausalLM", {}),
        ("bert", "ForMaskedLM", {}),
        ("bert", "ForSequenceClassification", {}),
        ("t5", "ForSeq2SeqLM", {"d_kv": 8, "d_ff": 64, "decoder_start_token_id": 0}),
    ],
)
def test_a_fresh_text_model_has_no_findings(kind, head, settings):
    report = initx.check(*text_model(kind, head, **settings))
    assert not report.runs[0].findings, report
    assert report.experiment["loss"] == ("model" if head.endswith("LM") else "random")


def test_a_fresh_vit_has_no_findings():
    config = transformers.ViTConfig(**SIZES, intermediate_size=64, image_size=16, patch_size=4)
    report = initx.check(transformers.ViTForImageClassification(config), torch.randn(4, 3, 16, 16))
    assert not report.runs[0].findings, report


def test_gradients_that_span_decades_between_unlike_modules_are_no_alarm():
    run = initx.check(*text_model("bert", "")).runs[0]
    stds = [std for std in run.figures["gradient_std"] if std > 0]
    assert math.log10(max(stds) / min(stds)) > 3
    assert run.verdict == "stable"


def test_a_head_at_std_1_is_found_and_redrawn():
    model, inputs = text_model("llama", "ForCausalLM", num_hidden_layers=1)
    torch.nn.init.normal_(model.lm_head.weight)
    report = initx.check(model, inputs)
    assert [(f.code, f.name) for f in report.runs[0].findings] == [("initial_loss", "lm_head")]
    assert report.loss["value"] == pytest.approx(model(**inputs).loss.item(), rel=1e-5)
    exec(report.fix.code, {"model": model})
    assert model(**inputs).loss.item() == pytest.approx(math.log(300), abs=0.1)


def test_gpt2s_transposed_weights_get_their_true_fans():
    rows = {row["name"]: row for row in initx.check(*text_model("gpt2", "")).parameters}
    row = rows["h.0.mlp.c_fc.weight"]
    assert (row["shape"], row["fan_in"], row["fan_out"]) == ([32, 128], 32, 128)
    assert "normal:std=0.02" in row["consistent_with"]
