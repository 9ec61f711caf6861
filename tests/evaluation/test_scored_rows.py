"""What must stand beside the scores: labels that the model does not know, and rows that it trained on."""

import json

import pandas as pd
import pytest
from tiny import SAVED, sample_frame
from transformers import AutoModel

import headzoo
from headzoo.models.retrieval import RetrievalConfig, RetrievalModel
from headzoo.tasks import TASKS
from headzoo.training import stages


def with_unknown_labels(task, count=None):
    rows = sample_frame(task, "test")
    if "tags" in rows:
        rows = rows[[set(tags) != {"O"} for tags in rows.tags]].reset_index(drop=True)
        unknown = [[tag if tag == "O" else f"{tag[:2]}NEW" for tag in tags] for tags in rows.tags]
        return rows.assign(tags=[*unknown[:count], *rows.tags[len(unknown[:count]) :]])
    column = next(name for name in ("l1", "rating", "stars", "label") if name in rows)
    rows.loc[rows.index[:count], column] = "-1"
    return rows


@pytest.mark.parametrize("task", TASKS)
def test_some_unknown_labels_are_counted_and_all_are_refused(task, folders, tmp_path):
    scores = headzoo.evaluate(folders[task], rows := with_unknown_labels(task, 3), report=tmp_path / "page.html")
    assert (scores["unknown_label_rows"], scores["rows"]) == (3, len(rows))
    assert (
        f"3 of the {len(rows)} test rows have a label that the model does not" in (tmp_path / "page.html").read_text()
    )
    assert "unknown_label_rows" not in headzoo.evaluate(folders[task], with_unknown_labels(task, 0))
    with pytest.raises(headzoo.UserError, match=r"the test data: the model knows none of its labels.*'(-1|new)"):
        headzoo.evaluate(folders[task], with_unknown_labels(task))


@pytest.mark.parametrize("split", ["validation", "test"])
@pytest.mark.parametrize("task", TASKS)
def test_train_refuses_them_before_it_starts(task, split, quick, monkeypatch):
    monkeypatch.delattr(stages.Training, "run")
    options = quick if TASKS[task].has_encoder else {"output_dir": quick["output_dir"]}
    with pytest.raises(headzoo.UserError, match=f"the {split} data: the model knows none"):
        headzoo.train(task, sample_frame(task), **{split: with_unknown_labels(task)}, **options)


def test_a_rating_between_two_levels_is_known(folders):
    rows = pd.DataFrame({"text": ["a", "b"], "rating": [2.5, 5.5]})
    assert headzoo.evaluate(folders["rating"], rows, label_columns="rating")["unknown_label_rows"] == 1


def test_the_overlap_stands_beside_the_scores_everywhere(command, quick, sample, tmp_path):
    train, test = tmp_path / "train.csv", tmp_path / "test.csv"
    sample[:100].to_csv(train, index=False)
    sample[93:].assign(text=sample.text[93:].str.upper()).to_csv(test, index=False)
    files = {"train_file": train, "test_file": test, "validation_fraction": 0}
    _, [printed], _ = command("train", "hierarchy", **files | quick | {"report": True})
    folder = quick.pop("output_dir")
    assert (
        printed["test"]["overlap_rows"]
        == json.loads((folder / "metrics.json").read_text())["test"]["overlap_rows"]
        == 7
    )
    assert "Overlap: 7 of the 42 test rows" in (folder / "report.html").read_text()
    assert "| overlap_rows | 7 |" in (folder / "README.md").read_text()
    assert [line["overlap_rows"] for line in command("compare", "hierarchy", **files | quick)[1]] == [7] * 3


@pytest.mark.parametrize("task", ["hierarchy", "retrieval", "pair"])
def test_1_and_1_point_0_are_one_label_and_codes_stay_apart(task, quick):
    def rows(labels):
        texts = [f"{word} {n}" for n in range(3) for word in ("card", "parcel", "late", "invoice", "no")]
        return pd.DataFrame({"text": texts, "text_pair": "please", "label": labels * 3})

    model = headzoo.train(task, rows(["1", "1.0", "1", "250.0", "250.00"]), validation_fraction=0, **quick)
    assert model.label_names() == ["1", "250" if task == "pair" else "250.0", "250.00"]
    whole, with_point = (headzoo.evaluate(model, rows([one] * 3 + ["250.0", "250.00"])) for one in ("1", "1.0"))
    assert whole == with_point and "unknown_label_rows" not in whole


def test_a_retrieval_model_of_format_1_keeps_both_spellings():
    stored = AutoModel.from_pretrained(SAVED / "v1/retrieval").config.to_dict()
    labels = {"paths": [["1"], ["1.0"]], "descriptions": ["", ""], "path_counts": [1, 1], "lexicon_size": None}
    assert RetrievalModel(RetrievalConfig(**stored | labels)).label_names() == ["1", "1.0"]
