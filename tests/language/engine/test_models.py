import json
from pathlib import Path

import pytest
import torch
from gymnasium import spaces

from rlkit.common.dialogue import Message
from rlkit.common.errors import BackboneError, ConfigError
from rlkit.language import LocalBackbone
from tests.language.engine.support import (
    assert_equal,
    family,
    plans_for,
    scored,
    trained,
    uncached,
)
from tests.language.models import tiny_weights
from tests.language.support import MODEL

transformers = pytest.importorskip("transformers")

ARCHITECTURES = {
    "qwen2": {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1},
    "qwen3": {},
    "mistral": {"sliding_window": 3},
    "gemma2": {"sliding_window": 9, "attn_logit_softcapping": 0.2, "final_logit_softcapping": 3.0},
    "granite": {"logits_scaling": 2.0, "embedding_multiplier": 3.0},
    "gpt_neox": {},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_each_architecture_gives_its_own_numbers(name, tmp_path):
    folder = tiny_weights(tmp_path, name, **ARCHITECTURES[name])
    backbone, contexts = LocalBackbone(folder, pass_tokens=100), family([3, 12, 4], shared=130)
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    plans = plans_for(contexts)
    assert_equal(scored(backbone, contexts, plans=plans), uncached(plain, contexts, plans=plans))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bloom", {}),  # ALiBi, outside the attention interface
        ("mamba", {}),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
        ("gpt_oss", {"num_local_experts": 2, "num_experts_per_tok": 1}),  # attention sinks
        ("bert", {}),  # not causal
    ],
)
def test_an_architecture_that_cannot_be_run_exactly_is_refused(name, options, tmp_path):
    with pytest.raises(BackboneError, match="cannot be run from a shared cache"):
        LocalBackbone(tiny_weights(tmp_path, name, **options)).states([[3]])


def test_a_window_that_attention_does_not_state_is_refused_once_it_matters(tmp_path):
    backbone = LocalBackbone(tiny_weights(tmp_path, sliding_window=8))
    backbone.states(family([8]))
    with pytest.raises(BackboneError, match="max_context=8"):
        backbone.states(family([9]))


def test_a_real_model_answers_and_scores_as_transformers_does():
    backbone = LocalBackbone(MODEL, dtype="float32", device="cpu")
    chat = [Message("system", "Be brief."), Message("user", "What is the capital of France?")]
    assert "Paris" in backbone.complete([chat], max_tokens=10)[0]
    contexts = [backbone.encode(chat).ids]
    candidates = [[*backbone.tokens(city), backbone.end_token] for city in ("Paris", "Lyon")]
    expected = uncached(backbone.network, contexts, candidates)
    assert_equal(scored(backbone, contexts, candidates), expected)


def test_a_real_model_with_learned_positions_and_no_template_works():
    backbone = LocalBackbone("distilbert/distilgpt2", device="cpu")
    contexts = [backbone.encode([Message("user", "Hello")]).ids]
    assert backbone.text(contexts[0]) == "User:\nHello\nAssistant:\n"
    candidates = [[5, 6, 7], [9]]
    expected = uncached(backbone.network, contexts, candidates)
    assert_equal(scored(backbone, contexts, candidates), expected)


@pytest.mark.parametrize(
    "option", [{"dtype": "bfloat16"}, {"quantize": "int8"}, {"quantize": "int4"}], ids=str
)
def test_a_smaller_format_stays_near_its_own_pass_and_can_learn(option, tmp_path, caplog):
    if "quantize" in option:
        pytest.importorskip("bitsandbytes")
    folder = tiny_weights(tmp_path, hidden_size=64, head_dim=16, initializer_range=0.1)
    backbone, contexts = LocalBackbone(folder, device="cpu", **option), family([5, 9])
    assert not backbone.exact
    assert backbone.network.model.layers[0].mlp.up_proj.weight.element_size() < 4
    assert_equal(scored(backbone, contexts), uncached(backbone.network, contexts), within=0.1)
    adapter, plans = trained(backbone), plans_for(contexts, 64).requires_grad_()
    scored(backbone, contexts, plans=plans, adapter=adapter).sum().backward()
    assert all(tensor.grad.abs().max() > 0 for tensor in (plans, *adapter.parameters()))
    assert "will be cast" not in caplog.text


def test_the_first_layers_give_states_and_nothing_else(make):
    whole, first, ids = make().network.model, make(layers=1), [5, 6, 7]
    hidden = whole(torch.tensor([ids]), output_hidden_states=True).hidden_states[1][0]
    assert_equal(first.states([ids])[0], whole.norm(hidden))
    for call in (
        lambda: first.score([ids], [[ids]]),
        lambda: first.generate([ids], max_tokens=1),
        lambda: first.lora(2),
    ):
        with pytest.raises(ConfigError, match="only hidden states"):
            call()


def test_weights_load_once_quietly_and_only_when_needed(backbone, capfd):
    backbone.build(spaces.Discrete(2), spaces.Discrete(2))
    assert (backbone.width, backbone.max_context, backbone.exact) == (32, 4096, True)
    assert backbone._batcher is None
    network = backbone.network
    assert backbone.build(spaces.Discrete(2), spaces.Discrete(2)).network is network
    assert not any(weight.requires_grad for weight in network.parameters())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "option", [{"layers": 3}, {"max_context": 5000}, {"revision": "main"}], ids=str
)
def test_an_option_that_does_not_fit_the_model_is_refused(make, option):
    with pytest.raises(ConfigError, match=next(iter(option))):
        make(**option).states([[3]])


@pytest.mark.parametrize("fault", ["pickled", "own_code", "cut", "incomplete", "absent"])
def test_a_folder_that_is_unsafe_or_broken_is_refused(fault, tmp_path):
    folder = Path(tiny_weights(tmp_path))
    weights, config = folder / "model.safetensors", json.loads((folder / "config.json").read_text())
    if fault == "pickled":
        torch.save(LocalBackbone(str(folder)).network.state_dict(), folder / "pytorch_model.bin")
        weights.unlink()
    elif fault == "own_code":
        (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
        config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    elif fault == "cut":
        weights.write_bytes(weights.read_bytes()[:-100])
    elif fault == "incomplete":
        config["num_hidden_layers"] = 3
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(BackboneError, match=r"could not be loaded|lacks"):
        LocalBackbone(str(folder / "none" if fault == "absent" else folder)).states([[3]])
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("by", ["config", "index", "adapter"])
def test_a_pickle_that_a_models_json_names_is_not_opened(by, tmp_path, monkeypatch):
    folder, name = Path(tiny_weights(tmp_path)), "adapter_model.bin"
    weights = LocalBackbone(str(folder)).network.state_dict()
    torch.save(weights, folder / name)
    config = json.loads((folder / "config.json").read_text())
    file, content = {
        "config": ("config.json", config | {"transformers_weights": name}),
        "index": (
            "model.safetensors.index.json",
            {"metadata": {}, "weight_map": dict.fromkeys(weights, name)},
        ),
        "adapter": ("adapter_config.json", {"peft_type": "LORA", "target_modules": ["q_proj"]}),
    }[by]
    (folder / file).write_text(json.dumps(content))
    if by == "index":
        (folder / "model.safetensors").unlink()
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("It was opened."))
    with pytest.raises(BackboneError, match=r"for its weights|PEFT adapter"):
        LocalBackbone(str(folder)).states([[3]])


def test_a_models_config_cannot_ask_for_a_kernel_from_the_hub(tmp_path, monkeypatch):
    file = Path(tiny_weights(tmp_path), "config.json")
    expected = LocalBackbone(str(file.parent)).states([[3, 4]])
    asking = {"attn_implementation": "kernels-community/some-attention"}
    file.write_text(json.dumps(json.loads(file.read_text()) | asking))
    monkeypatch.setattr(
        "transformers.integrations.hub_kernels.get_kernel",
        lambda *_, **__: pytest.fail("It was fetched."),
    )
    assert torch.equal(LocalBackbone(str(file.parent)).states([[3, 4]])[0], expected[0])


def test_a_folder_without_a_tokenizer_is_named(tmp_path):
    with pytest.raises(BackboneError, match="tokenizer"):
        LocalBackbone(tiny_weights(tmp_path, "qwen2")).tokens("text")


@pytest.mark.gpu
def test_scores_on_cuda_equal_those_on_the_cpu(folder, backbone):
    cuda, contexts = LocalBackbone(folder, dtype="float32", device="cuda"), family([3, 40], 130)
    assert_equal(scored(cuda, contexts).cpu(), scored(backbone, contexts))


def test_large_attention_scores_keep_their_differences_in_bfloat16(tmp_path):
    backbone = LocalBackbone(tiny_weights(tmp_path, "qwen2"), dtype="bfloat16", device="cpu")
    attention = backbone.network.model.layers[0].self_attn
    for projection in (attention.q_proj, attention.k_proj):
        projection.bias[3::8] = 48  # in each head's slowest rotation, as in Qwen2.5
    contexts = family([3, 4], shared=130)
    alone = torch.cat([scored(backbone, [context]) for context in contexts])
    assert_equal(scored(backbone, contexts), alone, within=0.02)
