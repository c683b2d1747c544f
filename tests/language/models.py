"""Tiny models with random weights, which cost almost nothing to run."""

import torch

from tests.language.support import MODEL


def tiny_model(folder, family="llama", *, seed=0, **options):
    """Saves two layers with the test model's tokenizer and chat template, and returns the path."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokenizer.save_pretrained(folder)
    return tiny_weights(folder, family, seed=seed, **{"vocab_size": len(tokenizer)} | options)


def tiny_weights(folder, family="llama", *, seed=0, **options):
    """Likewise without a tokenizer, for tests that give token ids."""
    import transformers

    sizes = {
        "vocab_size": 256,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 4096,
        "initializer_range": 0.2,  # large enough that every token of a context matters
        "tie_word_embeddings": True,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "pad_token_id": None,
    }
    config = transformers.AutoConfig.for_model(family, **sizes | options)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)
