"""Recipes: YAML files of options, run by name with `headzoo train NAME`."""
