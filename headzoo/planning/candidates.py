"""The encoders that are chosen from where none is named."""

from headzoo.defaults import ENGLISH_ENCODER, MULTILINGUAL_ENCODER
from headzoo.planning.facts import EncoderFacts, RowFacts
from headzoo.settings.run_settings import Settings

MIN_FOREIGN_SHARE = 0.1
_MEAN = {"pooling": "mean"}
_SMALL = EncoderFacts(ENGLISH_ENCODER, 384, 30_522, 6, own_options=_MEAN)
_SMALL_MULTILINGUAL = EncoderFacts(MULTILINGUAL_ENCODER, 384, 250_037, 12, own_options=_MEAN)
# By whether the rows are foreign and whether the task reads their wording; then by size, the largest first.
CANDIDATES = {
    (False, False): {
        "base": EncoderFacts("sentence-transformers/all-mpnet-base-v2", 768, 30_527, 12, own_options=_MEAN),
        "medium": EncoderFacts("sentence-transformers/all-distilroberta-v1", 768, 50_265, 6, own_options=_MEAN),
        "small": _SMALL,
    },
    (False, True): {
        "base": EncoderFacts("FacebookAI/roberta-base", 768, 50_265, 12),
        "medium": EncoderFacts("distilbert/distilroberta-base", 768, 50_265, 6),
        "small": _SMALL,
    },
    (True, False): {
        "base": EncoderFacts(
            "sentence-transformers/paraphrase-multilingual-mpnet-base-v2", 768, 250_002, 12, own_options=_MEAN
        ),
        "small": _SMALL_MULTILINGUAL,
    },
    (True, True): {"base": EncoderFacts("FacebookAI/xlm-roberta-base", 768, 250_002, 12), "small": _SMALL_MULTILINGUAL},
}


def candidates(settings: Settings, rows: RowFacts) -> list[EncoderFacts]:
    """Those that suit the rows, the largest first. A size that the user gives leaves one."""
    run, is_foreign = settings.run, sum(rows.language_shares.values()) >= MIN_FOREIGN_SHARE
    by_size = CANDIDATES[is_foreign, settings.task.tuning.reads_wording]
    if run.encoder_size:
        return [by_size.get(run.encoder_size, by_size["small"])]
    wants_a_quick_model = run.freeze_encoder or run.teacher or run.unlabelled_file
    return [by_size["small"]] if wants_a_quick_model else list(by_size.values())
