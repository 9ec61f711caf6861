"""The public data sets of the suite, as they lie in its data folder."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class DataSet:
    task: str
    folder: str
    rows: int  # in its training file
    half: str  # defaults are developed on the validation rows of "develop", and only checked on "check"
    train: str = "train.csv.gz"
    test: str = "test.csv.gz"
    flags: tuple[str, ...] = ()

    def files(self, root: Path) -> dict[str, Path]:
        return {"train_file": root / self.folder / self.train, "test_file": root / self.folder / self.test}


CONLL = "train.conll.gz", "test.conll.gz"
SETS = {
    "banking77": DataSet("classify", "suite/banking77", 10_003, "develop"),
    "banking77_8": DataSet("classify", "suite/banking77", 616, "develop", "train_8_a_class.csv.gz"),
    "tweet_emotion": DataSet("classify", "suite/tweet_emotion", 3257, "develop"),
    "goemotions": DataSet("classify", "suite/goemotions", 12_000, "develop"),
    "agnews": DataSet("classify", "suite/agnews", 4000, "check"),
    "gnad_small": DataSet("classify", "suite/gnad_small", 720, "check"),
    "thucnews": DataSet("classify", "suite/thucnews", 10_000, "check"),
    "amazon": DataSet("hierarchy", "amazon", 13_491, "develop"),
    "clinc150": DataSet("hierarchy", "suite/clinc150", 12_000, "check"),
    "20news": DataSet(
        "retrieval", "20news", 11_314, "develop", "train.jsonl.gz", "test.jsonl.gz", ("--label_separator=.",)
    ),
    "stsb_en": DataSet("pair", "suite/stsb_en", 5749, "develop"),
    "hansard": DataSet("pair", "hansard", 16_218, "develop", "train", "test"),
    "mrpc": DataSet("pair", "mrpc", 4076, "develop", "msr_paraphrase_train.txt", "msr_paraphrase_test.txt"),
    "sick_e": DataSet("pair", "suite/sick_e", 4500, "check"),
    "paws": DataSet("pair", "suite/paws", 8000, "check"),
    "yelp": DataSet("rating", "yelp", 3500, "develop"),
    "clear": DataSet("rating", "suite/clear", 3307, "check"),
    "cefr_sp": DataSet("rating", "suite/cefr_sp", 7178, "check"),
    "conll2002": DataSet("ner", "conll2002", 8323, "develop", "esp.train", "esp.testb"),
    "wnut17": DataSet("ner", "suite/wnut17", 3394, "develop", *CONLL),
    "crossner_ai": DataSet("ner", "suite/crossner_ai", 100, "check", *CONLL),
    "ncbi_disease": DataSet("ner", "suite/ncbi_disease", 5424, "check", *CONLL),
}
