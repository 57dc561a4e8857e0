import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default as analyze
from helpers import small_blocks
from messages import messages, word_counts
from sklearn.base import clone

import daskcomplexity as dc

FRAME = messages(60)


def encoded(data=FRAME, encoder=word_counts, **options):
    return analyze(data, label="topic", encoder=encoder, **{"measures": "duplicates", **options})


def vectors_of(result):
    return dc.result.stored_run(result).read("table/vectors")


def test_each_row_gets_its_texts_vector_and_copies_get_the_same_bits():
    def moved_by_its_batch(texts):
        return word_counts(texts) * (1 + 1e-6 * len(texts))

    frame = messages(1500).sample(2500, replace=True, random_state=0, ignore_index=True)
    frame.loc[::100, "message"] = None
    with small_blocks(512, 2):
        vectors = vectors_of(encoded(frame, moved_by_its_batch))
    present = frame.message.notna().to_numpy()
    np.testing.assert_allclose(vectors[present], word_counts(frame.message[present]), rtol=2e-3)
    assert np.isnan(vectors[~present]).all()
    assert pd.DataFrame(vectors).groupby(frame.message).nunique().to_numpy().max() == 1
    np.testing.assert_array_equal(vectors_of(encoded(frame, moved_by_its_batch)), vectors)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_store_says_which_encoder_it_needs_and_knows_it_by_its_vectors(tmp_path):
    encoded(output=tmp_path / "run")
    result = dc.open_result(tmp_path / "run")
    assert result.summary["reading"]["text"]["message"]["encoder"] == "callable word_counts"
    with pytest.raises(dc.InputError, match="with the callable word_counts.*encoder="):
        result.score(FRAME)
    with pytest.raises(dc.InputError, match="other vectors than the stored run's"):
        result.score(FRAME, encoder=lambda texts: word_counts(texts)[:, ::-1])
    scored = result.score(FRAME[:5], encoder=lambda texts: word_counts(texts).tolist())
    assert scored.summary["duplicates"]["rows_in_reference"] == 5


def test_an_output_is_not_reused_for_another_encoder_of_the_same_name(tmp_path):
    first = encoded(encoder=lambda texts: word_counts(texts), output=tmp_path)
    assert encoded(encoder=lambda texts: word_counts(texts), output=tmp_path).summary == first.summary
    with pytest.raises(dc.InputError, match="the encoder gives other vectors"):
        encoded(encoder=lambda texts: -word_counts(texts), output=tmp_path)


@pytest.mark.parametrize(
    ("encoder", "words"),
    [
        (lambda texts: word_counts(texts)[0], "returned the shape"),
        (lambda texts: texts, "no array"),
        (lambda texts: word_counts(texts) * np.nan, "NaN or infinity for '"),
        (lambda texts: np.eye(len(texts)), "fit it beforehand"),
    ],
)
def test_an_encoder_that_gives_no_usable_vectors_is_refused(encoder, words):
    with pytest.raises(dc.InputError, match=words):
        encoded(encoder=encoder)


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(dc.InputError, match="onnx/model.onnx|needs an extra"):
        encoded(encoder=tmp_path)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_named_model_knows_meaning_and_is_loaded_again_to_score():
    pytest.importorskip("onnxruntime")
    stored = {
        "The doctor prescribed antibiotics for my cough.": "health",
        "Our striker scored twice in the second half.": "sport",
        "Shares fell after the bank raised interest rates.": "money",
        "Simmer the onions in butter until they are soft. " * 200: "food",
    }
    new = ["A physician gave me medicine", "We won that football match", "Stock markets dropped", "How to cook soup"]
    frame = pd.DataFrame({"message": list(stored), "topic": list(stored.values())})
    result = encoded(pd.concat([frame] * 2), "all-MiniLM-L6-v2", measures="nearest", text="message")
    scored = result.score(pd.DataFrame({"message": new}))
    assert scored.nearest.compute()[:, 0].tolist() == [0, 1, 2, 3]
    vectors = vectors_of(result)
    assert vectors.shape == (8, 384) and np.allclose(np.linalg.norm(vectors, axis=1), 1)


def test_an_estimator_takes_a_list_of_texts_and_its_clone_shares_the_encoder():
    analyzer = clone(dc.ComplexityAnalyzer(measures="duplicates", encoder=word_counts))
    analyzer.fit(list(FRAME.message), FRAME.topic)
    np.testing.assert_array_equal(vectors_of(analyzer.result_), word_counts(FRAME.message))
