"""Train without one label, go on with a few rows of that label alone, and score the old labels and the new one."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

import headzoo
from benchmarks.common import data_parser, encoder_of, print_table
from headzoo.models.runtime.names import name_key
from headzoo.splits.rows import labelled_rows
from headzoo.tasks import TASKS


def by_label(task_name: str, file: Path, label: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The file's rows without the label, and those with it, in a random order."""
    task = TASKS[task_name]
    columns = task.reader.columns_class()
    rows = pd.DataFrame(row for _, row in task.reader.open(file, str(file), columns).rows)
    read = labelled_rows(task.reader, task.reader.open(file, str(file), columns), columns)
    having = [row["row"] for row in read if name_key(label) in task.labels.class_counts([row["target"]])]
    return rows.drop(having).sample(frac=1, random_state=0), rows.loc[having].sample(frac=1, random_state=0)


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--test_file", type=Path, required=True)
    parser.add_argument("--label", required=True, help="The one to add; a path has ' > ' between its names.")
    parser.add_argument("--metric", help="A key of `evaluate` (default: the task's main metric).")
    parser.add_argument("--old_rows", type=int, default=2000)
    parser.add_argument("--new_rows", type=int, default=20)
    options = parser.parse_args()
    old, new = by_label(options.task, options.train_file, options.label)
    old_test, new_test = by_label(options.task, options.test_file, options.label)
    metric, table = options.metric or TASKS[options.task].scorer.main_metric, []
    with tempfile.TemporaryDirectory() as folder:
        first = Path(folder, "first")
        runs: dict[str, tuple[pd.DataFrame, dict[str, Any]]] = {
            "before": (old[: options.old_rows], {"model_name_or_path": encoder_of(options), "output_dir": first}),
            "going on": (new[: options.new_rows], {}),
            "with --keep_old_labels false": (new[: options.new_rows], {"keep_old_labels": False}),
        }
        for name, (rows, own) in runs.items():
            flags: dict[str, Any] = {
                "model_name_or_path": first,
                "output_dir": Path(folder, name),
                "report": False,
            } | own
            model = headzoo.train(options.task, rows, **flags)
            on_old = headzoo.evaluate(model, old_test)[metric]
            on_new = {} if name == "before" else headzoo.evaluate(model, new_test)
            # A sentence that has an entity of the new type may have others too.
            on_label = on_new.get(f"f1_{options.label}") if metric == "f1" else on_new.get(metric)
            table.append(
                {"model": name, f"{metric}, old labels": on_old, "new label": "" if on_label is None else on_label}
            )
    print_table(table)


if __name__ == "__main__":
    main()
