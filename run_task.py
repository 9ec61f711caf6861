"""The `headzoo` command as a script: `accelerate launch run_task.py train hierarchy --train_file rows.csv`."""

from headzoo.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
