"""Words for MRI ÷ chance: 0 is cleanly separated, 1 is noise, and above 1 is rows among the wrong class."""

_BANDS = (
    (0.15, "easy", "The classes are cleanly separated."),
    (0.5, "moderate", "The classes are mostly separated, and overlap in places."),
    (0.85, "hard", "The classes overlap widely."),
    (1.15, "noise", "The labels look like noise: neighbours agree no more than chance would have them."),
    (float("inf"), "inverted", "Rows lie among other classes more often than chance would have them."),
)


def against_chance(mri: float, chance: float) -> float:
    """1 where there is no neighbour to go by: no evidence is not evidence of ease."""
    return mri / chance if chance > 0 else 1.0


def verdict(ratio: float) -> tuple[str, str]:
    """A word and a sentence."""
    return next((word, sentence) for limit, word, sentence in _BANDS if ratio < limit)
