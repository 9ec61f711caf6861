"""An encoder for any task, without a transformer: a GRU over fixed word vectors."""

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from .batching import real_tokens


class WordGruConfig(PreTrainedConfig):
    model_type = "headzoo-word-gru"

    vocab_size: int = 1
    vector_count: int = 1  # fewer than the tokens: a word's other spellings share its vector
    vector_size: int = 1
    hidden_size: int = 300
    type_vocab_size: int = 1  # one GRU for each text of an input
    dropout: float = 0.0
    pad_token_id: int = 0


def is_word_gru(config: PreTrainedConfig) -> bool:
    """Not by its class: each folder that is loaded with its own code has its own."""
    return config.model_type == WordGruConfig.model_type


class WordGruModel(PreTrainedModel):
    """Each GRU reads the tokens of its own type, left to right, and skips those that are masked."""

    config: WordGruConfig
    config_class = WordGruConfig
    vectors: Tensor  # (vector count, vector size)
    rows: Tensor  # (vocabulary,): each token's vector

    def __init__(self, config: WordGruConfig) -> None:
        super().__init__(config)
        self.register_buffer("vectors", torch.empty(config.vector_count, config.vector_size))
        self.register_buffer("rows", torch.zeros(config.vocab_size, dtype=torch.long))
        self.dropout = nn.Dropout(config.dropout)
        self.grus = nn.ModuleList(
            nn.GRU(config.vector_size, config.hidden_size, batch_first=True) for _ in range(config.type_vocab_size)
        )
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.GRU):
            module.reset_parameters()

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None
    ) -> BaseModelOutput:
        real = real_tokens(input_ids, attention_mask)
        types = torch.zeros_like(input_ids) if token_type_ids is None else token_type_ids
        states = self.vectors.new_zeros(*input_ids.shape, self.config.hidden_size)
        with torch.autocast(input_ids.device.type, enabled=False):  # rounding errors add up along a recurrence
            for kind, gru in enumerate(self.grus):
                own = real & (types == kind)
                lengths = own.sum(1, keepdim=True)
                filled = torch.arange(max(1, int(lengths.max())), device=own.device) < lengths
                words = input_ids.new_zeros(filled.shape).masked_scatter(filled, input_ids[own])
                states = states.index_put((own,), gru(self.dropout(self.vectors[self.rows[words]]))[0][filled])
        return BaseModelOutput(last_hidden_state=states)


AutoConfig.register(WordGruConfig.model_type, WordGruConfig, exist_ok=True)
AutoModel.register(WordGruConfig, WordGruModel, exist_ok=True)
