"""`transformers.pipeline` for every model: a thin cover over `predict`, which does its own batching."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

from torch.utils.data import Dataset
from transformers import AutoModel, Pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from .config import PIPELINE_TASK


class HeadzooPipeline(Pipeline):
    # The model brings its own tokenizer.
    _load_tokenizer = _load_processor = _load_image_processor = cast(Any, False)
    _load_video_processor = _load_feature_extractor = cast(Any, False)
    model: Any

    def __call__(self, inputs: Any, *, num_workers: Any = None, batch_size: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """One dict for a string or a dict; a list for a list; a stream for a generator or a `KeyDataset`."""
        options = self._forward_params | options
        if isinstance(inputs, Mapping):
            return self.model.predict([inputs], **options)[0]
        if isinstance(inputs, Iterator | Dataset):
            return self.model.iter_predictions(inputs, **options)
        return self.model.predict(inputs, **options)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], ...]:
        options.pop("local_files_only", None)  # `pipeline` passes this on, after loading with it
        return {}, options, {}

    def preprocess(self, input_: Any, **options: Any) -> Any:
        return input_

    def _forward(self, input_tensors: Any, **options: Any) -> Any:
        return self(input_tensors, **options)

    def postprocess(self, model_outputs: Any, **options: Any) -> Any:
        return model_outputs


if __package__ == "headzoo.models":  # a folder's own copy must not take over for other folders
    PIPELINE_REGISTRY.register_pipeline(PIPELINE_TASK, HeadzooPipeline, pt_model=AutoModel)
