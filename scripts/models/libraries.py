"""A small model of every family of timm and every model type of transformers that can be shrunk.

`builds()[name]()` returns `(model, inputs)`, and downloads nothing. Only sizes are set, and no
initializer is touched. A build raises where the library refuses those sizes.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import nn

Built = tuple[nn.Module, Any]

BATCH, LENGTH, VOCABULARY, SIDE = 4, 32, 1000, 128
MOST_PARAMETERS = 40_000_000

TIMM = """
beit_base_patch16_224 halonet_h1 mobileone_s1 cait_xxs24_224 coat_tiny convit_tiny convmixer_768_32
convnext_zepto_rms cpubone_nano crossvit_tiny_240 csatv2 cs3darknet_focus_s cspnext_tiny davit_tiny
deepseek_vit_412m deit_tiny_patch16_224 densenet121 dla46x_c dpn48b edgenext_xx_small
efficientformer_l1 efficientformerv2_s0 efficientnet_b0 efficientvim_m1 efficientvit_b0
efficientvit_m0 emo_1m vit_tiny_patch16_dinov3_qkvb fasternet_t0 fastvit_t8 focalnet_tiny_srf
gcvit_xxtiny gemma4_vit_167m ghostnet_050 hardcorenas_b hgnetv2_b0 hiera_tiny_224 sam2_hiera_tiny
hrnet_w18_small iformer_t inception_next_atto inception_resnet_v2 inception_v3 inception_v4
lcnetv2_small levit_128s lowformer_b0 mambaout_femto maxvit_pico_rw_256 poolformerv2_s12
gmlp_ti16_224 mobilenetv3_small_050 mobilenetv5_300m mobilevit_xxs mvitv2_tiny
naflexvit_so150m2_patch16_reg1_gap nasnetalarge nest_tiny nextvit_small nf_regnet_b0 pit_ti_224
pnasnet5large pvt_v2_b0 qwen3_vit_88m rdnet_tiny regnetx_002 repghostnet_050 repvit_m1 res2next50
resnest14d resnet10t resnetv2_18 rexnet_100 selecsls42 legacy_seresnet18 sequencer2d_s shvit_s1
skresnet18 starnet_s050 swiftformer_xs swin_tiny_patch4_window7_224 swinv2_tiny_window16_256
swinv2_cr_tiny_224 tiny_vit_5m_224 tinynext_t tnt_s_legacy_patch16_224 tresnet_m twins_svt_small
vgg11 visformer_tiny vit_dwee_patch16_reg1_gap_256 vit_tiny_r_s16_p8_224
vit_srelpos_small_patch16_224 samvit_base_patch16_224 vitamin_small_224 volo_d1_224
ese_vovnet19b_slim_dw legacy_xception xception41p xcit_nano_12_p8_224
""".split()  # noqa: SIM905
"""The smallest model in each module of timm 1.0.32."""

_SIZES = {
    VOCABULARY: "vocab_size src_vocab_size tgt_vocab_size decoder_vocab_size",
    128: "hidden_size d_model n_embd emb_dim embedding_size word_embed_proj_dim pooler_hidden_size",
    256: "intermediate_size ffn_dim d_ff n_inner d_inner dff encoder_ffn_dim decoder_ffn_dim",
    64: "moe_intermediate_size shared_expert_intermediate_size kv_lora_rank q_lora_rank",
    32: "head_dim d_kv d_head",
    16: "rotary_dim",
    6: "num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers "
    "num_decoder_layers",
    4: "num_attention_heads num_key_value_heads n_head n_heads num_heads encoder_attention_heads "
    "decoder_attention_heads num_experts num_local_experts n_routed_experts",
    2: "num_experts_per_tok eos_token_id",
    1: "bos_token_id decoder_start_token_id n_group topk_group",
    0: "pad_token_id",
}
_TASKS = ("SEQ_TO_SEQ_CAUSAL_LM", "MASKED_LM", "CAUSAL_LM", "CTC", "IMAGE_CLASSIFICATION")


def held_out(name: str) -> bool:
    """Whether a model is of the third that no rule of the judge was tuned on."""
    return zlib.crc32(name.encode()) % 3 == 0


def builds() -> dict[str, Callable[[], Built]]:
    from transformers.models.auto import modeling_auto

    found: dict[str, Callable[[], Built]] = {f"timm/{name}": partial(_timm, name) for name in TIMM}
    for task in _TASKS:
        for kind, classes in getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES").items():
            name = classes if isinstance(classes, str) else classes[0]
            found.setdefault(f"transformers/{kind}", partial(_transformers, name, task))
    del found["transformers/timm_wrapper"]
    return found


def _too_large(build: Callable[[], nn.Module]) -> bool:
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in build().parameters()) > MOST_PARAMETERS


def _timm(name: str) -> Built:
    import timm

    build = partial(timm.create_model, name)
    if _too_large(build):
        with suppress(TypeError):  # only a transformer has a depth
            _too_large(shallow := partial(build, depth=4))
            build = shallow
    model = build()
    settings = model.pretrained_cfg
    if settings.get("fixed_input_size") or min(settings.get("min_input_size", [0])[-2:]) > SIDE:
        return model, torch.randn(2, *settings["input_size"])
    return model, torch.randn(BATCH, 3, SIDE, SIDE)


def _transformers(name: str, task: str) -> Built:
    import transformers

    kind = getattr(transformers, name)
    defaults = kind.config_class().to_dict()
    sizes = {key: size for size, keys in _SIZES.items() for key in keys.split()}
    config = kind.config_class(
        **{
            key: size
            for key, size in sizes.items()
            if isinstance(defaults.get(key, ""), int | None)
        }
    )
    if _too_large(lambda: kind(config)):
        raise ValueError("it is still large")
    tokens = torch.randint(3, VOCABULARY, (BATCH, LENGTH))
    inputs = {"input_ids": tokens, "labels": tokens}
    if task == "SEQ_TO_SEQ_CAUSAL_LM":
        inputs["labels"] = tokens.flip(0)
    elif task == "CTC":
        inputs = {"input_values": torch.randn(BATCH, 4000), "labels": tokens[:, :4]}
    elif task == "IMAGE_CLASSIFICATION":
        side = defaults["image_size"] if isinstance(defaults.get("image_size"), int) else SIDE
        inputs = {"pixel_values": torch.randn(2, 3, side, side), "labels": torch.arange(2)}
    return kind(config), inputs
