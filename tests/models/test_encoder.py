"""The padding-free and the grouped path against the stock encoder on a padded batch."""

import copy

import pytest
import torch
from tiny import PATHS, TEXTS, VOCABULARY, batch_of, save_encoder, tiny_model
from transformers import AutoModel, T5Config

from headzoo.models.encoders import attention, packed
from headzoo.models.encoders.batching import drop_tokens
from headzoo.models.encoders.loading import PADDING_FREE_FAMILIES, encoder_precision
from headzoo.models.encoders.packed import fixed_weights
from headzoo.models.hierarchy import HierarchyModel

LENGTHS = [5, 70, 1, 32, 33, 128, 12]


def random_batch(config, left=False):
    generator = torch.Generator().manual_seed(2)
    real = torch.arange(max(LENGTHS)) < torch.tensor(LENGTHS)[:, None]
    real = real.flip(1) if left else real
    ids = torch.randint(5, len(VOCABULARY), real.shape, generator=generator).masked_fill(~real, config.pad_token_id)
    ids[1, 60] = config.pad_token_id  # a text may spell out the padding token
    types = torch.randint(2, real.shape, generator=generator) if getattr(config, "type_vocab_size", 0) > 1 else None
    return ids, real, types


def assert_equals_stock(folder, left=False, **options):
    model = tiny_model(folder, **options)
    stock = AutoModel.from_pretrained(folder, attn_implementation="eager").eval()
    ids, real, types = random_batch(stock.config, left)
    extra = {} if types is None else {"token_type_ids": types}
    expected = stock(input_ids=ids, attention_mask=real.long(), **extra)[0] * real[..., None]
    shapes = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, args: shapes.append(tuple(args[0].shape)))
    states = model.token_states(ids, real, types)
    torch.testing.assert_close(states, expected, atol=5e-5, rtol=1e-4)

    weights = torch.randn_like(states) / states.numel() ** 0.5
    (states * weights).sum().backward()
    (expected * weights).sum().backward()
    for name, parameter in model.encoder.named_parameters():
        torch.testing.assert_close(parameter.grad, stock.get_parameter(name).grad, atol=5e-5, rtol=1e-3, msg=name)
    return shapes


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("family", PADDING_FREE_FAMILIES)
def test_padding_free_equals_padded(family, left, tmp_path):
    shapes = assert_equals_stock(save_encoder(tmp_path, family), left)
    assert shapes == [(1, 288)]  # the 281 real tokens, rounded up; the padded batch has 896


@pytest.mark.parametrize("family", ["bert", "modernbert"])
@pytest.mark.parametrize("setting", ["MAX_UNFUSED_WIDTH", "THREAD_SCORES"])
def test_fused_attention_and_the_smallest_groups_equal_padded(family, setting, tmp_path, monkeypatch):
    monkeypatch.setattr(attention, setting, 0)
    assert_equals_stock(save_encoder(tmp_path, family))


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_the_path_for_gpus_attends_once_a_layer_and_equals_padded(family, tmp_path, monkeypatch):
    calls, fused = [], torch.nn.functional.scaled_dot_product_attention
    monkeypatch.setattr(attention, "GROUPING_DEVICES", ())
    monkeypatch.setattr(
        torch.nn.functional, "scaled_dot_product_attention", lambda *a, **k: calls.append(a[0].shape) or fused(*a, **k)
    )
    assert_equals_stock(save_encoder(tmp_path, family))
    assert calls[-2:] == [(1, (len(LENGTHS) + 1) * 4, 128, 8)] * 2


@pytest.mark.parametrize("lengths", [[32], [32, 64], [0, 31, 1], [7, 0]])
def test_gradients_are_exact_without_room_for_filler_and_with_empty_rows(lengths, encoder):
    flat, padded = tiny_model(encoder), tiny_model(encoder, padding_free=False)
    real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    ids, weights = torch.randint(5, len(VOCABULARY), real.shape), torch.randn(*real.shape, 32) / 30
    for model in (flat, padded):
        (model.token_states(ids, real) * weights).sum().backward()
    for ours, theirs in zip(flat.encoder.parameters(), padded.encoder.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=5e-5, rtol=1e-3)


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_packed_weights_equal_autocast_and_follow_any_change(family, tmp_path):
    model = tiny_model(save_encoder(tmp_path, family), precision="bf16")
    layer = [part for part in model.encoder.modules() if isinstance(part, torch.nn.Linear)][-1]
    before = model.embed(TEXTS)
    layer.weight.data[3, 5] += 20  # which leaves the tensor's version as it was
    after = model.embed(TEXTS)
    assert (after - before).abs().max() > 0.3
    # Each packed layer against its exact product on the same rounded numbers: all that may differ is the last bit.
    linears = [part for part in model.encoder.modules() if isinstance(part, torch.nn.Linear)]
    with torch.no_grad(), fixed_weights(model.encoder, model.device), torch.autocast("cpu", torch.bfloat16):
        for linear in linears:
            values = torch.randn(7, linear.in_features)
            rounded = [
                None if each is None else each.bfloat16().double() for each in (values, linear.weight, linear.bias)
            ]
            torch.testing.assert_close(
                linear(values).double(), torch.nn.functional.linear(*rounded), atol=1e-4, rtol=2**-7
            )
    assert all(linear in packed._kept for linear in linears) == torch.ops.mkldnn._is_mkldnn_bf16_supported()
    under_autocast = model.forward_features(**batch_of(model, TEXTS)).vectors
    assert (after - under_autocast).norm() < 0.02 * (after - before).norm()
    assert torch.equal(copy.deepcopy(model).embed(TEXTS), after)
    model(**batch_of(model, TEXTS), labels=torch.arange(5)).loss.backward()
    assert layer.weight.grad.any()


@pytest.mark.parametrize(
    ("family", "options"),
    [("deberta-v2", {}), ("mpnet", {}), ("bert", {"padding_free": False}), ("modernbert", {"padding_free": False})],
)
def test_other_encoders_run_padded_in_length_groups(family, options, tmp_path):
    shapes = assert_equals_stock(save_encoder(tmp_path, family), **options)
    assert shapes == [(3, 16), (1, 32), (1, 64), (1, 96), (1, 128)]


def test_a_causal_bert_is_not_run_flat(tmp_path):
    assert len(assert_equals_stock(save_encoder(tmp_path, "bert", is_decoder=True))) == 5


def test_the_encoder_called_directly_keeps_its_padding_mask(encoder):
    model = tiny_model(encoder)
    batch = batch_of(model, TEXTS)
    expected = AutoModel.from_pretrained(encoder, attn_implementation="eager")(**batch)[0]
    torch.testing.assert_close(model.encoder(**batch)[0], expected, atol=5e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [("mean", lambda s: s.mean(0)), ("cls", lambda s: s[0]), ("last", lambda s: s[-1]), ("max", lambda s: s.amax(0))],
)
def test_pooling_equals_one_row_at_a_time(encoder, pooling, pool):
    model, stock = tiny_model(encoder, pooling=pooling), AutoModel.from_pretrained(encoder)
    expected = [pool(stock(**model.tokenizer(text, return_tensors="pt"))[0][0]) for text in TEXTS]
    torch.testing.assert_close(model.embed(TEXTS), torch.stack(expected), atol=5e-5, rtol=1e-4)


@pytest.mark.parametrize("pooling", ["mean", "cls", "last", "max", "attention"])
def test_a_row_without_tokens_pools_to_zero(encoder, pooling):
    model = tiny_model(encoder, pooling=pooling)
    features = model.forward_features(torch.tensor([[7, 8], [0, 0]]), torch.tensor([[1, 1], [0, 0]])).vectors
    assert features[0].any() and not features[1].any()


@pytest.mark.parametrize("outer", [False, True])
def test_the_encoder_computes_in_bf16_and_the_head_in_fp32(encoder, outer):
    model = tiny_model(encoder, precision="fp32" if outer else "bf16")
    seen = {}
    layers = {"encoder": model.encoder.encoder.layer[0].intermediate.dense, "head": model.head.text_input}
    for name, layer in layers.items():
        layer.register_forward_hook(lambda _, args, output, name=name: seen.update({name: output.dtype}))
    with torch.autocast("cpu", torch.bfloat16, enabled=outer):
        output = model(**batch_of(model, TEXTS), labels=torch.arange(5))
    assert seen == {"encoder": torch.bfloat16, "head": torch.float32}
    assert output.loss.dtype == output.logits.dtype == torch.float32


@pytest.mark.parametrize(
    ("capabilities", "expected"), [({"avx2": True}, False), ({"avx512_bf16": True}, True), ({"amx_bf16": True}, True)]
)
def test_auto_precision_follows_the_hardware(monkeypatch, capabilities, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    with encoder_precision("auto", torch.device("cpu")):
        assert torch.is_autocast_enabled("cpu") is expected


@pytest.mark.parametrize(
    ("family", "hidden", "attending"),
    [
        ("bert", "hidden_dropout_prob", "attention_probs_dropout_prob"),
        ("distilbert", "dropout", "attention_dropout"),
        ("modernbert", "mlp_dropout", "attention_dropout"),
    ],
)
def test_dropout_options_reach_each_family(family, hidden, attending, tmp_path):
    model = tiny_model(save_encoder(tmp_path, family), hidden_dropout=0.0, attention_dropout=0.3)
    assert (getattr(model.encoder.config, hidden), getattr(model.encoder.config, attending)) == (0.0, 0.3)
    batch = batch_of(model.train(), TEXTS)
    assert not torch.allclose(model.forward_features(**batch).vectors, model.forward_features(**batch).vectors)


@pytest.mark.parametrize(
    ("family", "limit"),
    [("bert", 130), *((name, 128) for name in ("roberta", "mpnet", "xlm-roberta-xl", "data2vec-text", "camembert"))],
)
def test_a_window_ends_at_the_encoders_last_position(family, limit, tmp_path):
    folder = save_encoder(tmp_path, family, **{"pad_token_id": 1} if limit == 128 else {})
    model = tiny_model(folder)
    assert model.config.max_seq_length == limit
    assert model.predict("card " * 500)["path"] in PATHS
    with pytest.raises(ValueError, match=f"at most {limit} tokens"):
        tiny_model(folder, max_seq_length=limit + 1)


def test_an_encoder_decoder_is_refused(tmp_path):
    T5Config().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="t5 model, not a plain text encoder"):
        HierarchyModel.from_encoder(tmp_path, paths=PATHS)


def test_token_dropout_spares_short_rows_and_both_ends():
    torch.manual_seed(0)
    real = (torch.arange(116) < torch.tensor([16, 66, 116])[:, None]).repeat(500, 1)
    kept = drop_tokens(real, 0.3).view(500, 3, 116)
    assert kept.sum(2).float().mean(0).tolist() == pytest.approx([16, 66 - 64 * 15 / 66, 116 - 114 * 30 / 116], abs=0.6)
    assert kept[:, :, 0].all() and kept[:, 1, 65].all() and not kept[:, 1, 66:].any()


@pytest.mark.parametrize("family", ["bert", "roberta", "mpnet"])
def test_token_dropout_equals_a_mask_with_holes_and_only_trains(family, tmp_path):
    model = tiny_model(save_encoder(tmp_path, family), token_dropout=0.5)
    stock, batch = AutoModel.from_pretrained(tmp_path), batch_of(model, TEXTS)
    for training in (True, False):
        torch.manual_seed(0)
        real = drop_tokens(batch["attention_mask"].bool(), 0.5 * training)
        states = stock(input_ids=batch["input_ids"], attention_mask=real.long())[0] * real[..., None]
        torch.manual_seed(0)
        features = model.train(training).forward_features(**batch).vectors
        torch.testing.assert_close(features, states.sum(1) / real.sum(1, keepdim=True), atol=5e-5, rtol=1e-4)


def test_attention_pooling_weighs_words_and_ignores_padding(encoder):
    model = tiny_model(encoder, pooling="attention")
    torch.testing.assert_close(model.embed(TEXTS), tiny_model(encoder).embed(TEXTS))
    [pool] = model.poolers
    torch.nn.init.normal_(pool.query)
    for text, vector in zip(TEXTS, model.embed(TEXTS), strict=True):
        states = model.encoder(**model.tokenizer(text, return_tensors="pt"))[0][0]
        shares = torch.stack([pool.key(state).tanh().dot(pool.query) for state in states]).softmax(0)
        torch.testing.assert_close(vector, shares @ states, atol=1e-4, rtol=1e-4)


def test_token_dropout_can_leave_out_whole_runs():
    torch.manual_seed(0)
    kept = drop_tokens(torch.ones(300, 236, dtype=torch.bool), 0.5, span=12)
    assert kept.sum(1).float().mean() == pytest.approx(236 - 0.5 * (236 - 36), abs=5)
    for row in kept[:, 1:-1]:
        assert all(length % 12 == 0 for length in row.unique_consecutive(return_counts=True)[1][1:-1])
