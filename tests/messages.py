"""Made-up messages on three topics, with filler that all topics share."""

import numpy as np
import pandas as pd

TOPICS = {
    "billing": ["refund", "invoice", "charged", "payment"],
    "delivery": ["parcel", "courier", "tracking", "shipped"],
    "login": ["password", "locked", "username", "reset"],
}
FILLER = "please help me with my the again today why is it still not and can you check this now thanks".split()  # noqa: SIM905


def messages(rows, seed=0):
    """Each has two of its topic's words, among six of filler."""
    rng = np.random.default_rng(seed)
    topics = rng.choice(list(TOPICS), rows)
    texts = [" ".join(rng.permutation([*rng.choice(TOPICS[topic], 2), *rng.choice(FILLER, 6)])) for topic in topics]
    return pd.DataFrame({"message": texts, "topic": topics})


def without_spaces(text, first_letter):
    """In another script, in which each Latin letter has a stand-in and words run together."""
    return "".join(chr(ord(first_letter) + ord(letter) - ord("a")) for letter in text if letter != " ")


def word_counts(texts):
    """An encoder."""
    vocabulary = [*(word for words in TOPICS.values() for word in words), *FILLER]
    return np.array([[text.split().count(word) for word in vocabulary] for text in texts], float)
