"""Text in each encoding comes back right, or with a message whose advice works."""

# ruff: noqa: RUF001
import logging
import re

import pytest
from as_read import rows_of

from headzoo import UserError

WESTERN = ["It cost £5", "naïve résumé", "I don’t", "España", "Größe ändern", "não", "Søren in Malmö", "20 €", "a\xa0b"]
WESTERN += ["Muñoz Málaga", "Il\ntitolo\nnon\nè\nassegnato"]
OTHERS = [
    ("cp1250", "Proszę o zwrot pieniędzy, płatność nie przeszła"),
    ("iso8859-2", "Děkuji, zboží ještě nepřišlo a už čekám šest týdnů"),
    ("cp1254", "Siparişim hâlâ gelmedi, ödeme başarısız oldu"),
    ("cp1257", "Mokėjimas nepavyko, prašau grąžinti pinigus"),
    ("cp1251", "Моя карта не работает"),
    ("koi8-r", "Моя карта не работает"),
    ("cp1253", "Η κάρτα μου δεν λειτουργεί"),
    ("shift_jis", "カードが届きません"),
    ("gbk", "我的卡还没有到"),
    ("big5", "我的卡還沒有到"),
    ("euc-kr", "카드가 아직 도착하지 않았습니다"),
]


def save(path, text, encoding, rows=1):
    path.write_bytes(("text,label\n" + f'"{text}",A\n' * rows).encode(encoding))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", WESTERN)
def test_unicode_and_western_files_need_no_flag(text, encoding, caplog, monkeypatch, tmp_path):
    monkeypatch.setattr(logging.getLogger("headzoo"), "propagate", True)
    assert rows_of(save(tmp_path / "a.csv", text, encoding))[0][0] == text
    assert ("--encoding" in caplog.text) == (encoding == "cp1252")


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(("encoding", "text"), OTHERS)
def test_other_encodings_are_refused_with_the_flag_that_reads_them(encoding, text, rows, tmp_path):
    file = save(tmp_path / "a.csv", text, encoding, rows)
    with pytest.raises(UserError, match="not UTF-8 text") as refusal:
        rows_of(file)
    advised = re.search(r"--encoding (\S+)", str(refusal.value))[1]
    assert rows_of(file, encoding=advised) == rows_of(file, encoding=encoding) == [(text, [["A"]])] * rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_flag_leaves_unicode_files_alone(encoding, tmp_path):
    files = [save(tmp_path / "a.csv", "Płatność", "cp1250"), save(tmp_path / "b.csv", "Płatność", encoding)]
    assert [text for text, _ in rows_of(files, encoding="windows-1250")] == ["Płatność"] * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_sample_may_end_inside_a_character(encoding, tmp_path):
    for shift in range(4):
        text = "a" * shift + "карта" * 20 + "Ø汉😀" * 2000
        assert rows_of(save(tmp_path / f"{shift}.csv", text, encoding))[0][0] == text


@pytest.mark.parametrize("text", ['<meta charset="gb2312"> café', "GIF89a café", "\x1b[0m café"])
def test_what_a_text_says_does_not_change_its_encoding(text, tmp_path):
    (file := tmp_path / "a.tsv").write_text(f"text\tlabel\n{text}\tA\n", encoding="utf-8")
    assert rows_of(file)[0][0] == text


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("klingon", "--encoding 'klingon' is unknown"),
        ("base64", "--encoding 'base64' is unknown"),
        ("utf-8", r"a\.csv: not UTF-8 text, near .*--encoding"),
        ("utf-16", r"a\.csv: not UTF-16 text.*--encoding"),
    ],
)
def test_a_wrong_flag_is_refused(encoding, message, tmp_path):
    with pytest.raises(UserError, match=message):
        rows_of(save(tmp_path / "a.csv", "café", "cp1252"), encoding=encoding)


def test_damaged_utf8_is_never_read_in_silence(caplog, monkeypatch, tmp_path):
    monkeypatch.setattr(logging.getLogger("headzoo"), "propagate", True)

    def damaged(rows):
        lines = ["text,label\n", *(f"café {number},A\n" for number in range(rows))]
        (file := tmp_path / f"{rows}.csv").write_bytes("".join(lines).encode() + b"caf\xe9,B\n")
        return file

    with pytest.raises(UserError, match=r"not UTF-8 text, near .*--encoding"):
        rows_of(damaged(500))
    rows_of(damaged(1))
    assert "cafÃ©" in caplog.text and "--encoding" in caplog.text
