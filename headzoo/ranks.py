"""Sharing rows among the processes of a launcher."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object

from headzoo.devices import choose_device
from headzoo.folders.model_folder import load_model
from headzoo.models.runtime.predictor import Backend, Logits, Predictor
from headzoo.models.runtime.tokenizing import Tokens
from headzoo.process import is_first_process, process_count

ResultT = TypeVar("ResultT")


def in_shares(work: Callable[[Tokens], Sequence[ResultT] | Any], tokens: Tokens) -> list[ResultT]:
    """Every process calls this with the same tokens, works on its own rows, and gets all results, in order."""
    if process_count() == 1:
        return list(work(tokens))
    state = PartialState()
    own = range(state.process_index, tokens.row_count, state.num_processes)
    shares = gather_object([work(tokens.select(own)) if own else []])
    return [shares[row % len(shares)][row // len(shares)] for row in range(tokens.row_count)]


class SharedBackend:
    """The first process's backend, which asks all the others to help."""

    def __init__(self, own: Backend) -> None:
        self.own = own

    def logits(self, tokens: Tokens) -> Logits:
        broadcast_object_list([tokens])
        return in_shares(self.own.logits, tokens)


@contextmanager
def shared_predictor(name: str, device: str | None) -> Iterator[Predictor[Any, Any] | None]:
    """A predictor that runs on all processes. The first gets it, and alone reads, decodes and writes.

    Each other process computes its share of whatever the first asks, and gets None once that has finished.
    """
    state = PartialState(cpu=choose_device(device).type == "cpu")  # it gives each process a GPU of its own
    predictor = load_model(name, device).predictor()
    if is_first_process():
        predictor.backend = SharedBackend(predictor.backend)
        try:
            yield predictor
        finally:
            broadcast_object_list([None])
    else:
        while tokens := broadcast_object_list([None])[0]:
            in_shares(predictor.backend.logits, tokens)
        yield None
    state.destroy_process_group()


def of_first_process(value: ResultT) -> ResultT:
    """Each process gives its own value, and all get that of the first, so that they decide alike."""
    if process_count() == 1:
        return value
    PartialState(cpu=not torch.accelerator.is_available())
    return broadcast_object_list([value])[0]
