"""Recipes: YAML files of options, run by name with `headzoo train NAME`."""

from pathlib import Path

BUNDLED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
