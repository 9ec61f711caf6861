"""Sharing rows among the processes of a launcher."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object

from headzoo.folders.model_folder import choose_device, load_model
from headzoo.models.predictor import Predictor
from headzoo.process import is_first_process, process_count


def in_shares(work: Callable[[Sequence[Any]], list[Any]], chunk: Sequence[Any]) -> list[Any]:
    """Every process calls this with the same chunk, works on its own share, and gets all results, in order."""
    if process_count() == 1:
        return work(chunk)
    state = PartialState()
    own = chunk[state.process_index :: state.num_processes]
    outcome: list[Any] | Exception
    try:
        outcome = work(own) if own else []
    except (ValueError, TypeError) as refusal:  # all raise it below, or the others would wait for this one
        outcome = refusal
    shares = gather_object([outcome])
    for share in shares:
        if isinstance(share, Exception):
            raise share
    return [shares[row % len(shares)][row // len(shares)] for row in range(len(chunk))]


@contextmanager
def shared_model(name: str | os.PathLike[str], device: str | None) -> Iterator[Predictor | None]:
    """A model that predicts on all processes. The first gets it, and alone reads and writes.

    Each other process answers its share of whatever the first asks, and gets None once that has finished.
    """
    if process_count() == 1:
        yield load_model(name, device)
        return
    state = PartialState(cpu=choose_device(device).type == "cpu")  # it gives each process a GPU of its own
    model = load_model(name, device)
    predict_alone = model.predict_chunk

    def predict_together(chunk: Sequence[Any], **options: Any) -> list[dict[str, Any]]:
        broadcast_object_list([(chunk, options)])
        return in_shares(partial(predict_alone, **options), chunk)

    if is_first_process():
        model.predict_chunk = predict_together  # type: ignore[method-assign,assignment]
        try:
            yield model
        finally:
            broadcast_object_list([None])
    else:
        while request := broadcast_object_list([None])[0]:
            chunk, options = request
            with suppress(ValueError, TypeError):  # the first process reports it
                in_shares(partial(predict_alone, **options), chunk)
        yield None
    state.destroy_process_group()
