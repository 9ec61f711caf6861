"""What runs at inference. Importing it registers the models with `AutoModel`.

It imports only its own modules, by relative names, and transformers and what that needs, so it can travel with a model.
"""

from transformers import AutoConfig, AutoModel

from .feature_tagger import FeatureTaggerModel
from .hierarchy import HierarchyModel
from .ner import NerModel
from .pair import PairModel
from .rating import RatingModel
from .retrieval import RetrievalModel

for _model in (HierarchyModel, PairModel, RetrievalModel, NerModel, RatingModel, FeatureTaggerModel):
    AutoConfig.register(_model.config_class.model_type, _model.config_class)
    AutoModel.register(_model.config_class, _model)
