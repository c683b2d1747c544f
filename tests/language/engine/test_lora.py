import pytest
import torch

from rlkit.common.errors import ConfigError
from rlkit.language import LocalBackbone
from tests.language.engine.support import (
    assert_equal,
    assert_idle,
    family,
    plans_for,
    scored,
    trained,
    uncached,
)
from tests.language.models import tiny_weights

peft = pytest.importorskip("peft")


def in_peft(backbone, adapter, folder):
    adapter.save(folder)
    network = LocalBackbone(backbone.model, device="cpu").network
    return peft.PeftModel.from_pretrained(network, folder, is_trainable=True).eval()


def test_a_new_adapter_holds_only_its_own_weights_and_changes_nothing(backbone):
    adapter, contexts = backbone.lora(3, targets=["k_proj"]), family([6])
    assert backbone._batcher is None
    assert sum(tensor.numel() for tensor in adapter.state_dict().values()) == 2 * 3 * (32 + 16)
    assert_equal(scored(backbone, contexts, adapter=adapter), scored(backbone, contexts))


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_scores_and_gradients_equal_pefts(architecture, tmp_path):
    backbone = LocalBackbone(tiny_weights(tmp_path / "model", architecture), device="cpu")
    adapter, contexts = trained(backbone), family([3, 8, 5], shared=130)
    contexts.append(contexts[1][:133])
    model, plans = in_peft(backbone, adapter, tmp_path), plans_for(contexts).requires_grad_()
    expected = uncached(model, contexts, plans=plans)
    found = scored(backbone, contexts, plans=plans, adapter=adapter)
    assert_equal(found, expected)
    assert backbone.usage.context_tokens - backbone.usage.reused_tokens == 130 + 16
    with torch.no_grad():
        assert_equal(scored(backbone, contexts, plans=plans, adapter=adapter), expected)
    theirs = [p for side in "AB" for name, p in model.named_parameters() if f"lora_{side}" in name]
    slopes = torch.autograd.grad(found.mean(), [plans, *adapter.parameters()])
    wanted = torch.autograd.grad(expected.mean(), [plans, *theirs])
    for ours, peers in zip(slopes, wanted, strict=True):
        assert_equal(ours, peers)
        assert peers.abs().max() > 1e-3


@torch.no_grad()
def test_an_update_behind_torchs_back_drops_only_that_adapters_entries(backbone, tmp_path):
    adapter, other, contexts = trained(backbone), trained(backbone, 1), family([10])
    before = [scored(backbone, contexts, adapter=each) for each in (None, other, adapter)]
    assert_equal(before[0], uncached(backbone.network, contexts))
    adapter.up[0].detach().numpy()[:] *= 3
    after = [scored(backbone, contexts, adapter=each) for each in (None, other, adapter)]
    assert (backbone.usage.reused_tokens, backbone.batcher.cache.used) == (20, 30)
    assert_equal(after[1], before[1])
    assert_equal(after[2], uncached(in_peft(backbone, adapter, tmp_path), contexts))
    assert (after[2] - before[2]).abs().max() > 0.01
    assert_idle(backbone)


def test_rate_finds_the_log_probabilities_of_an_adapters_replies(backbone):
    adapter, contexts = trained(backbone), family([5, 9])
    how = {"adapter": adapter, "plans": plans_for(contexts), "temperature": 0.9}
    replies = backbone.generate(contexts, max_tokens=4, seeds=[0, 1], **how)
    log_probs, _ = backbone.rate(contexts, [reply.ids for reply in replies], **how)
    assert_equal(log_probs, [sum(reply.log_probs) for reply in replies])


def test_an_unknown_target_is_named(backbone):
    with pytest.raises(ConfigError, match="Did you mean 'q_proj'"):
        backbone.lora(2, targets=["qproj"])
