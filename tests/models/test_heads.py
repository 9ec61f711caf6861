"""The hierarchy heads against brute force, one path at a time."""

import random

import numpy as np
import pytest
import torch
from scipy.special import expit
from tiny import HEADS, PATHS, TEXTS, tiny_model
from torch.nn.functional import cross_entropy, one_hot
from transformers import BertConfig

from headzoo.models.heads.levels import mlp
from headzoo.models.heads.taxonomy import STOP, Taxonomy
from headzoo.models.hierarchy import HierarchyConfig, HierarchyModel
from headzoo.settings.recipes import load_recipe

NAMES = ["card", "late", "other", "parcel"]


def random_paths(seed):
    chance = random.Random(seed)
    paths = sorted({tuple(chance.choices(NAMES, k=chance.randint(1, 5))) for _ in range(25)})
    return [list(path) for path in chance.sample(paths, len(paths))]


def route(path, paths):
    goes_on = any(other[: len(path)] == path and other != path for other in paths)
    names = (*path, STOP) if goes_on else tuple(path)
    return [names[: level + 1] for level in range(len(names))]


def tree_score(head, features, nodes):
    """In NumPy, with the GRU written out and the scales as numbers: saved weights depend on every one of them."""
    weights = {name: value.double().numpy() for name, value in head.state_dict().items()}

    def unit(vector):
        return vector / np.linalg.norm(vector)

    def gru(inputs, state):
        reset_in, update_in, new_in = np.split(weights["gru.weight_ih"] @ inputs + weights["gru.bias_ih"], 3)
        reset_own, update_own, new_own = np.split(weights["gru.weight_hh"] @ state + weights["gru.bias_hh"], 3)
        update = expit(update_in + update_own)
        return (1 - update) * np.tanh(new_in + expit(reset_in + reset_own) * new_own) + update * state

    text = unit(unit(features.double().numpy()) - weights["center"])
    query = 8 * weights["name_weight"][0] * (text + 0.3 * text @ weights["query"])
    seen = weights["text_input.weight"] @ text * len(text) ** 0.5 + weights["text_input.bias"]
    state, name, total = np.zeros(len(seen)), np.zeros(len(text)), 0
    for node in nodes:
        number = head.taxonomy.nodes.index(node)
        state = gru(seen + weights["name_input.weight"] @ (4 * name) + weights["name_input.bias"], state)
        name = weights["names"][number]
        total += query @ name + 5 * text @ weights["node_vectors"][number]
        total += state @ weights["state_output"][number] + weights["node_bias"][number]
    return torch.tensor(total)


def level_logits(head, features, nodes):
    """Along one route: each level's nodes, and its logits."""
    state, inputs = None, features
    for level, node in enumerate(nodes):
        peers = [other for other in head.taxonomy.nodes if len(other) == len(node)]
        if hasattr(head, "gru"):
            output, state = head.gru(head.inputs[level](inputs)[None], state)
            inputs = one_hot(torch.tensor(peers.index(node)), len(peers)).float()
        yield peers, head.classifiers[level](output[0] if hasattr(head, "gru") else features)


def level_score(head, features, nodes):
    total = 0
    for node, (peers, logits) in zip(nodes, level_logits(head, features, nodes), strict=True):
        siblings = [number for number, other in enumerate(peers) if other[:-1] == node[:-1]]
        total += logits[peers.index(node)] - logits[siblings].logsumexp(0)
    return total


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("head", HEADS)
@torch.no_grad()
def test_best_and_top_paths_equal_brute_force(encoder, head, seed):
    paths = random_paths(seed)
    shape = {"gru_layers": 2, "gru_multiplier": 2, "classifier_multipliers": [1, 2]} if seed % 2 else {}
    model = tiny_model(encoder, head=head, paths=paths, **shape)
    score = tree_score if head == "tree" else level_score
    for features, prediction in zip(model.embed(TEXTS), model.predict(TEXTS, top_k=5), strict=True):
        expected = torch.stack([score(model.head, features, route(path, paths)) for path in paths]).softmax(0)
        best = expected.argsort(descending=True)[:5]
        assert prediction["path"] == paths[best[0]]
        assert [item["path"] for item in prediction["top_k"]] == [paths[number] for number in best]
        assert [item["score"] for item in prediction["top_k"]] == pytest.approx(expected[best].tolist(), abs=1e-5)


@pytest.mark.parametrize("head", HEADS)
def test_all_paths_and_only_they_share_a_probability_of_one(encoder, head):
    ranked = tiny_model(encoder, head=head).predict("my card", top_k=1000)["top_k"]
    assert sorted(item["path"] for item in ranked) == PATHS
    assert sum(item["score"] for item in ranked) == pytest.approx(1)


def test_the_best_path_need_not_start_with_the_best_node():
    taxonomy = Taxonomy([["A", "x"], ["A", "y"], ["B", "x"]])
    assert taxonomy.nodes == [("A",), ("B",), ("A", "x"), ("A", "y"), ("B", "x")]
    scores = torch.tensor([[0.6, 0.4, 0.5, 0.5, 1e-30]]).log()
    probabilities = taxonomy.path_scores(taxonomy.sibling_log_softmax(scores)).exp()
    assert probabilities[0].tolist() == pytest.approx([0.3, 0.3, 0.4])


@pytest.mark.parametrize("paths", [[], [[]], [["A"], ["A"]], [["A", ""]]])
def test_a_malformed_tree_is_refused(paths):
    with pytest.raises(ValueError, match="paths must be"):
        Taxonomy(paths)


@pytest.mark.parametrize("head", ["decoder", "mlp"])
def test_the_level_loss_is_the_mean_of_the_levels_cross_entropies(encoder, head):
    model = tiny_model(encoder, head=head, teacher_forcing=1.0).train()
    features, labels = model.embed(TEXTS), [5, 0, 7, 2, -100]
    total = 0
    for vector, label in zip(features[:4], labels, strict=False):
        nodes = route(PATHS[label], PATHS)
        for node, (peers, logits) in zip(nodes, level_logits(model.head, vector, nodes), strict=True):
            total += cross_entropy(logits, torch.tensor(peers.index(node)))
    torch.testing.assert_close(model.head(features, torch.tensor(labels)).loss, total / (4 * 5))  # levels x rows


@pytest.mark.parametrize(("training", "chance", "share"), [(True, 1, 1), (True, 0.3, 0.3), (True, 0, 0), (False, 1, 0)])
def test_teacher_forcing_has_its_chance_and_stops_at_evaluation(encoder, training, chance, share):
    model = tiny_model(encoder, head="decoder", teacher_forcing=chance).train(training)
    model.head.classifiers[0][-1].bias.data[0] = 100  # the argmax is always Billing; the truth is Delivery
    read = []
    model.head.inputs[1].register_forward_pre_hook(lambda _, args: read.append(args[0]))
    model.head(torch.randn(2000, 32), torch.full((2000,), PATHS.index(["Delivery", "Other"])))
    assert read[0][:, 1].mean().item() == pytest.approx(share, abs=0.04)


def test_the_original_decoder_has_801650_parameters():
    paths = [[f"a{leaf % 70 % 9}", f"b{leaf % 70}", f"c{leaf}"] for leaf in range(219)]
    _, recipe = load_recipe("dbpedia_classes")
    options = {name: value for name, value in recipe.items() if name in HierarchyConfig.__dataclass_fields__}
    text_config = BertConfig(hidden_size=768, num_hidden_layers=0, vocab_size=10)
    head = HierarchyModel(HierarchyConfig(text_config=text_config, paths=paths, **options)).head

    def count(module):
        return sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad)

    assert recipe["freeze_encoder"]
    assert [count(module) for module in head.inputs] == [667_492, 1_090, 12_070]
    assert [count(module) for module in head.classifiers] == [11_009, 17_170, 32_219]
    assert (count(head.gru), count(head)) == (60_600, 801_650)


def test_hidden_widths_multiply_in_turn():
    layers = mlp(768, (1, 2, 3), 100)
    assert [layer.out_features for layer in layers[::2]] == [768, 1536, 4608, 100]
    assert all(isinstance(layer, torch.nn.ReLU) for layer in layers[1::2])


def test_an_untrained_tree_head_matches_texts_to_label_names(encoder):
    model = HierarchyModel.from_encoder(encoder, paths=[[name] for name in NAMES], precision="fp32")
    model.head.adapt(model.embed(NAMES))
    assert [prediction["path"] for prediction in model.predict(NAMES)] == [[name] for name in NAMES]
