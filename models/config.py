"""The config classes that every task's own builds on. Their fields are declared in `specs/`."""

from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from .specs.base import EncoderSpec, ModelSpec

PIPELINE_TASK = "headzoo"


class InstalledPipelines(dict[str, Any]):
    """`pipeline` takes its task from these keys, and demands `trust_remote_code` if that task is `in` them.

    Where headzoo is installed it is not, so the registered class runs, and none of the repository's code.
    """

    def __contains__(self, task: object) -> bool:
        return __package__ != "headzoo.models" and super().__contains__(task)


class PortableConfig(ModelSpec, PreTrainedConfig):
    def __post_init__(self, **kwargs: Any) -> None:
        self.check()
        super().__post_init__(**kwargs)
        self.custom_pipelines = InstalledPipelines(kwargs.get("custom_pipelines") or {PIPELINE_TASK: {}})


class HeadzooConfig(EncoderSpec, PortableConfig):
    """It holds an encoder's configuration, as `text_config`."""

    sub_configs_defaults: ClassVar = {"text_config": SubConfigSpec(config_class=AutoConfig, model_type="bert")}

    text_config: Any = None
