"""Stopping when the tokenizer cannot read the texts."""

import pytest
from tiny import ENCODER_TASKS, sample_frame
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

import headzoo
from headzoo.encoders.new_model import unreadable_share


@pytest.mark.parametrize("task", ENCODER_TASKS)
def test_chinese_through_an_english_encoder_stops_and_names_another(task, quick):
    rows = sample_frame(task)
    if "tokens" in rows:
        rows["tokens"] = [["我的 card 被扣了两次款"] * len(words) for words in rows.tokens]
    for column in {"text", "sentence1", "sentence2"} & set(rows):
        rows[column] = "我的 card 被扣了两次款"
    with pytest.raises(headzoo.UserError, match=r"cannot read 67% .*paraphrase-multilingual"):
        headzoo.train(task, rows, **quick)
    assert headzoo.train(task, rows, allow_unreadable=True, **quick)


def test_letters_that_fall_apart_into_bytes_are_unreadable():
    tokenizer = Tokenizer(models.BPE({c: n for n, c in enumerate(pre_tokenizers.ByteLevel.alphabet())}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    assert unreadable_share(PreTrainedTokenizerFast(tokenizer_object=tokenizer), ["my card 😀", "我的"]) == 2 / 8
