"""Importing this registers the models with `AutoModel`. `import headzoo` does so once transformers is imported."""

from transformers import AutoConfig, AutoModel

from .classify import ClassifyModel
from .feature_tagger import FeatureTaggerModel
from .hierarchy import HierarchyModel
from .ner import NerModel
from .pair import PairModel
from .rating import RatingModel
from .retrieval import RetrievalModel
from .saving.portable import PortableModel

MODEL_CLASSES: dict[str, type[PortableModel]] = {
    model.config_class.model_type: model
    for model in (ClassifyModel, HierarchyModel, PairModel, RetrievalModel, NerModel, RatingModel, FeatureTaggerModel)
}
for _type, _model in MODEL_CLASSES.items():
    AutoConfig.register(_type, _model.config_class)
    AutoModel.register(_model.config_class, _model)
