"""The encoder that is chosen where none is named, and the card's licence and language."""

import pandas as pd
import pytest
from huggingface_hub import ModelCard
from tiny import ENCODER_TASKS, sample_frame

import headzoo
from headzoo.defaults import ENGLISH_ENCODER, MULTILINGUAL_ENCODER
from headzoo.planning.candidates import candidates
from headzoo.planning.facts import row_facts
from headzoo.settings.card_metadata import LICENSES, language_code, license_id
from headzoo.settings.run_settings import make_settings
from headzoo.splits.loading import load_splits
from headzoo.tasks import TASKS

FOREIGN = {
    "German": ["Meine Karte wurde zweimal belastet", "Das Paket ist noch nicht angekommen", "Rechnung fehlt"],
    "Russian": ["Посылка ещё не пришла", "Деньги списали дважды", "Не могу войти"],  # noqa: RUF001
    "Chinese": ["我的卡被扣了两次款", "包裹还没有到", "无法登录"],
    "Spanish": ["Me han cobrado dos veces con la tarjeta", "El paquete no ha llegado todavía", "No puedo entrar"],
}


def chosen(task, rows=None, **options):
    settings = make_settings(TASKS[task], {}, options)
    splits = load_splits(settings, {} if rows is None else {"train": rows})
    return candidates(settings, row_facts(settings, splits))[-1].name


@pytest.mark.parametrize("task", ENCODER_TASKS)
def test_english_rows_get_the_english_encoder(task):
    assert chosen(task, sample_frame(task)) == ENGLISH_ENCODER


def test_so_do_single_words_codes_and_a_stray_foreign_row(sample):
    words = sorted({word for text in sample.text for word in text.split()})
    texts = [*words, *(f"SKU-{n}7 / {n}.99 😀" for n in range(100)), "", *FOREIGN["German"]]
    assert (
        chosen(
            "hierarchy",
            pd.DataFrame({"text": texts, "label": ["A", "B"] * (len(texts) // 2) + ["A"] * (len(texts) % 2)}),
        )
        == ENGLISH_ENCODER
    )


@pytest.mark.parametrize("every", [1, 2, 5])
@pytest.mark.parametrize("language", FOREIGN)
def test_another_language_gets_the_multilingual_one_also_among_english(language, every, sample):
    rows = pd.concat([sample] * 8, ignore_index=True)
    texts = [FOREIGN[language][n % 3] if n % every == 0 else text for n, text in enumerate(rows.text)]
    assert chosen("hierarchy", rows.assign(text=texts)) == MULTILINGUAL_ENCODER


def test_so_does_one_side_of_a_pair_and_names_without_rows(tmp_path):
    assert chosen("pair", sample_frame("pair").assign(sentence2=FOREIGN["German"][1])) == MULTILINGUAL_ENCODER
    (tree := tmp_path / "tree.txt").write_text("Rechnung\nLieferung\nZahlung")
    assert chosen("retrieval", taxonomy_file=str(tree)) == MULTILINGUAL_ENCODER
    tree.write_text("Billing\nDelivery\nPayments")
    assert chosen("retrieval", taxonomy_file=str(tree)) == ENGLISH_ENCODER


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("MIT", "mit"),
        ("Apache License, Version 2.0", "apache-2.0"),
        ("CC BY-SA 4.0", "cc-by-sa-4.0"),
        ("GPLv3", "gpl-3.0"),
    ],
)
def test_a_licence_gets_the_hubs_name(written, expected):
    assert license_id(written) == expected and list(map(license_id, LICENSES)) == list(LICENSES)


def test_a_language_gets_its_code():
    written = ["English", "DE", "pt-BR", "deu", "ger", "Chinese", "yue", "multilingual"]
    assert list(map(language_code, written)) == ["en", "de", "pt", "de", "de", "zh", "yue", "multilingual"]


def test_the_card_gets_those_and_any_other_is_refused_before_training(quick):
    for wrong, message in [
        ({"card_license": "apache"}, "Did you mean apache-2.0"),
        ({"card_language": "Elvish"}, "ISO"),
    ]:
        with pytest.raises(headzoo.UserError, match=message):
            headzoo.train("rating", **quick | wrong | {"model_name_or_path": "never/loaded"})
    headzoo.train("rating", card_license="MIT", card_language=["English"], **quick)
    card = ModelCard.load(quick["output_dir"] / "README.md").data
    assert (card.license, card.language) == ("mit", ["en"])
