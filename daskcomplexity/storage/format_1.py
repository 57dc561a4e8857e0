"""What a store of format 1 leaves unsaid. Such a store is read as it is, and never changed."""

SETTINGS = {"space": "pca"}
DEFAULT_MEASURES = ["mrca", "variation"]
COLUMNS = ("hardness", "mri", "mri_error", "region", "isolated", "variation", "cohesiveness")
MEMBERS = (
    *("table", "spaces", "shells", "radii", "centroids", "region", "neighbors", "rivals"),
    *("mri", "mri_error", "mri_chance", "hardness", "isolated", "variation", "cohesiveness"),
)

# Its warnings are sentences without codes.
_PHRASES = {
    "There are too few distinct profiles": "few_regions",
    "of the rows are isolated in class": "isolated_rows",
    "so even separate classes look mixed": "small_classes",
    "without a label: they are no one's neighbours": "unlabelled_rows",
    "The stored rows lack the labels": "unseen_labels",
    "space was cut short at": "short_ladder",
    "has thrown away what predicts the label": "lost_signal",
    "coincide in the probe space": "coinciding_rows",
    "float32 blurs the shells": "far_apart",
    "MRCA pooled the levels": "pooled_levels",
    "looks like a row id": "row_id",
    "copies the label": "copies_label",
}


def warning_code(sentence: str) -> str:
    return next((code for phrase, code in _PHRASES.items() if phrase in sentence), "reading")
