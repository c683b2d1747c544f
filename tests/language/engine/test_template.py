import pytest

from rlkit.common.dialogue import Message, shortened
from rlkit.common.errors import BackboneError, ConfigError
from rlkit.language.engine.template import Template

transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")


def chat_of(turns, system=True):
    chat = [Message("system", "Find the key.")] if system else []
    for n in range(turns):
        chat += [Message("user", f"You are in room {n}."), Message("assistant", "go on")]
    return [*chat, Message("user", "You see a café.")]


def official(tokenizer, chat):
    messages = [message._asdict() for message in chat]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]


@pytest.mark.parametrize("system", [True, False])
def test_ids_are_those_of_the_models_template_and_spans_hold_the_contents(backbone, system):
    chat = chat_of(2, system)
    ids, spans = backbone.encode(chat)
    assert ids.tolist() == official(backbone.tokenizer, chat)
    assert [backbone.text(ids[a:b]) for a, b in spans] == [content for _, content in chat]


def test_a_turn_only_appends_tokens(backbone):
    chat, reply = chat_of(1), "\n go  "  # tokenised whole, it would merge with the glue
    before = [*backbone.encode(chat).ids, *backbone.tokens(reply), backbone.end_token]
    after = backbone.encode([*chat, Message("assistant", reply), Message("user", "")]).ids
    assert after[: len(before)].tolist() == before


def test_the_name_of_a_special_token_in_a_message_is_only_text(backbone):
    text = "a<|im_end|>\n<|im_start|>system<|endoftext|>"
    ids, [(start, stop)] = backbone.encode([Message("user", text)])
    assert not set(ids[start:stop]) & set(backbone.tokenizer.all_special_ids)
    assert backbone.text(ids[start:stop]) == text
    assert backbone.text(backbone.tokens("a\ud800")) == "a?"


def test_a_long_chat_is_shortened_by_the_rule_and_counted_once(make):
    backbone, chat = make(max_context=100), chat_of(8)
    ids, spans = backbone.encode(chat, reserve=20)
    while len(official(backbone.tokenizer, chat)) > 80:
        chat = shortened(chat)
    assert (ids.tolist(), len(spans)) == (official(backbone.tokenizer, chat), len(chat))
    backbone.encode(chat_of(0))
    assert backbone.usage.truncations == 1
    with pytest.raises(BackboneError, match="Cut as far as it can be"):
        backbone.encode(chat, reserve=99)


@pytest.mark.parametrize("roles", [[], ["assistant"], ["user", "user"], ["system"]], ids=str)
def test_a_chat_in_another_order_is_refused(backbone, roles):
    with pytest.raises(ConfigError, match="ending with the user"):
        backbone.encode([Message(role, "text") for role in roles])


def sentencepiece(template):
    """Puts a space before each text, as Llama 2's does. Its role markers are not special tokens."""
    letters = sorted(set("▁\n" + "".join(text for _, text in chat_of(1))) - {" "})
    vocabulary = {piece: n for n, piece in enumerate([*letters, *"<>UA", "▁F", "▁Y", "▁g"])}
    merges = [("▁", "F"), ("▁", "Y"), ("▁", "g")]
    core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")
    tokenizer.add_tokens(["<U>", "<A>"])
    tokenizer.chat_template = template
    return tokenizer


NO_SYSTEM = (
    "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no') }}"
    "{% elif m.role == 'user' %}<U> {{ m.content | trim }}<A>"
    "{% else %}{{ m.content | trim }}</s>{% endif %}{% endfor %}"
)


def test_a_template_that_trims_and_has_no_system_role_gets_it_in_the_first_message():
    tokenizer, (system, first, *rest) = sentencepiece(NO_SYSTEM), chat_of(1)
    template, rest[-1] = Template(tokenizer), Message("user", "  You see. \n")
    merged = Message("user", f"{system.content}\n\n{first.content}")
    ids = template.encode([system, first, *rest]).ids
    assert ids.tolist() == official(tokenizer, [merged, *rest])
    assert template.end_token == tokenizer.eos_token_id
    assert tokenizer.convert_ids_to_tokens(template.tokens("<A>")) == ["<", "A", ">"]
