"""Which columns are read as text, and what is stored for them."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default as analyze
from messages import messages, without_spaces

import daskcomplexity as dc
from daskcomplexity.ingest.readers import open_source, source, spread
from daskcomplexity.ingest.texts.ngrams import count_ngrams
from daskcomplexity.settings import Reading

ROW = np.arange(300)
MESSAGES = messages(300).message.to_numpy(object)
NAMES = [f"{first}a {last}son" for first in "BCDFGHJKLMNPRST" for last in "ABCDEFGHIJKLMNOPQRST"]
TEXT = {
    "sentences": MESSAGES,
    "Chinese": [without_spaces(text, "一") for text in MESSAGES],
    "Thai": [without_spaces(text, "ก") for text in MESSAGES],
    "each labelled five times": MESSAGES[ROW // 5],
    "mostly a stock reply": np.where(ROW % 4, "ok", MESSAGES),
    "mostly missing": np.where(ROW % 10, None, MESSAGES),
    "a pandas category": pd.Categorical(MESSAGES),
}
CATEGORIES = {
    "towns": np.array(["San Luis Obispo", "Rio de Janeiro", "Newcastle upon Tyne"])[ROW % 3],
    "survey answers": MESSAGES[ROW % 5],
    "Chinese provinces": np.array(["北京市", "内蒙古自治区", "广西壮族自治区"])[ROW % 3],
    "times in words": [f"Mon Jan {row % 28 + 1} 10:{row // 28:02}:00 +0000 2021" for row in ROW],
    "two words that repeat": np.array(NAMES)[ROW % 200],
}


def reading(data, y=None, **options):
    return analyze(data, y, measures="duplicates", **options).summary["reading"]


def test_text_is_told_from_categories_and_keys():
    read = reading(pd.DataFrame({**TEXT, **CATEGORIES, "name": NAMES}))
    assert (list(read["text"]), read["nominal"], read["keys"]) == (list(TEXT), list(CATEGORIES), ["name"])
    assert read["missing"] == {"mostly missing": 270}


def test_options_overrule_the_looks():
    frame = pd.DataFrame({"message": MESSAGES, "other": MESSAGES, "name": NAMES})
    read = reading(frame, text="name", nominal="other")
    assert (list(read["text"]), read["nominal"]) == (["message", "name"], ["other"])
    assert reading(frame, text=False)["nominal"] == ["message", "other"]


def test_short_strings_are_text_where_there_is_nothing_else():
    assert list(reading(NAMES)["text"]) == ["x0"]
    read = reading({"number": ROW, "name": NAMES})
    assert (list(read["text"]), read["keys"]) == (["name"], ["number"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"text": "mesage"}, 'Did you mean "message"'),
        ({"text": "message", "nominal": "message"}, "Choose one"),
        ({"text": "topic", "label": "topic"}, "is no feature"),
        ({"text": True}, "Give columns"),
        ({"encoder": 3}, "a function from a list of strings"),
        ({"encoder": len, "text": False}, "--text"),
    ],
)
def test_options_that_clash_are_refused(options, words):
    with pytest.raises(dc.InputError, match=words):
        reading(messages(30), **options)


def test_a_file_keeps_its_texts_as_they_were(tmp_path):
    odd = ["'Tis the boys'", 'two\nlines, "quoted"', "１２３　円\u00a0です", "cafe\u0301 au lait", "12", "=1+1", None]
    frame = messages(40)
    frame.loc[: len(odd) - 1, "message"] = odd
    frame.to_csv(tmp_path / "in.csv", index=False)
    analyze(tmp_path / "in.csv", label="topic", measures="duplicates").export(tmp_path / "out.parquet", cleaned=True)
    assert (
        pd.read_parquet(tmp_path / "out.parquet").fillna("").to_numpy().tolist() == frame.fillna("").to_numpy().tolist()
    )


def naive_ngrams(text):
    tokens = re.findall(r"[一-鿿]|[^\W_一-鿿]+|\S", unicodedata.normalize("NFKC", text).casefold())
    chinese = ["一" <= token <= "鿿" for token in tokens]
    grams = [(token,) for token in tokens] + list(zip(tokens, tokens[1:]))
    grams += [tuple(tokens[k : k + 3]) for k in range(len(tokens) - 2) if all(chinese[k : k + 3])]
    spelled = " " + "".join(f"{token} " for token, skipped in zip(tokens, chinese) if not skipped)
    return Counter(grams + [spelled[k : k + n] for n in (3, 4) for k in range(len(spelled) - n + 1)])


def test_hashed_counts_have_the_inner_products_of_the_ngrams_themselves():
    texts = [*MESSAGES[:20], "", "Straße STRASSE", "ｒｅｆｕｎｄ, 退款退款了!", "退款 please 😀😀", "Привет, мир"]
    counts, expected = count_ngrams(texts), list(map(naive_ngrams, texts))
    products = [
        [sum(count * second[gram] for gram, count in first.items()) for second in expected] for first in expected
    ]
    assert (counts @ counts.T).toarray().tolist() == products


@pytest.mark.parametrize("form", ["frame", "list", "dict", "parquet", "arrow"])
def test_long_texts_are_read_a_few_at_a_time(form, tmp_path, monkeypatch):
    for module in (source, spread):
        monkeypatch.setattr(module, "BATCH_BYTES", 2**18)
    frame = pd.DataFrame({"text": [f"{row} {text * 100}" for row, text in enumerate(MESSAGES)]})
    frame.to_parquet(tmp_path / "parquet")
    frame.to_feather(tmp_path / "arrow")
    data = {"frame": frame, "list": list(frame.text), "dict": {"text": list(frame.text)}}.get(form, tmp_path / form)
    opened = open_source(data, Reading())
    sizes = [len(batch) for part in opened.parts for batch in part(opened.names)]
    assert sum(sizes) == 300 and max(sizes) < 120
