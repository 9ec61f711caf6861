"""The report's plots, as images that a page can hold. No text of the user's goes into them."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from headzoo.tasks.scorer import Scorer

SIZE = (4.2, 2.8)


def curves(history: Sequence[Mapping[str, float]], scorer: Scorer[Any]) -> list[str]:
    """Of one stage: the losses, and the main metric with those that the scorer adds."""
    metric = scorer.main_metric
    images = []
    for title, lines in [
        ("loss", {"loss": "training", "eval_loss": "validation"}),
        (metric, {f"eval_{key}": label for key, label in {metric: metric, **scorer.curves}.items()}),
    ]:
        axes = Figure(SIZE).subplots()
        for key, label in lines.items():
            if points := [(entry["epoch"], entry[key]) for entry in history if key in entry]:
                axes.plot(*zip(*points, strict=True), label=label, marker="." if len(points) < 30 else "")
        if axes.lines:
            axes.set(xlabel="epoch", ylabel=title)
            axes.legend(frameon=False, fontsize="small")
            images.append(_image(axes))
    return images


def reliability(bins: Sequence[Sequence[float]]) -> str:
    axes, filled = Figure(SIZE).subplots(), [cell for cell in bins if cell[0]]
    most = max((count for count, _, _ in filled), default=1)
    axes.plot([0, 1], [0, 1], color="0.7", linestyle="--")
    axes.scatter(
        [s / n for n, s, _ in filled], [r / n for n, _, r in filled], [10 + 150 * n / most for n, _, _ in filled]
    )
    axes.set(xlabel="score", ylabel="share right")
    return _image(axes)


def _image(axes: Any) -> str:
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.subplots_adjust(left=0.16, bottom=0.17, top=0.97, right=0.97)
    axes.figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
