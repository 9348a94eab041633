"""Likelihoods: the `Family` record, and the catalogue of declarations."""

from importlib import import_module
from pkgutil import iter_modules

from exactbayes.families import catalogue
from exactbayes.families.base import CATALOGUE, Argument, Check, Family, Slot

for _module in iter_modules(catalogue.__path__):
    import_module(f"{catalogue.__name__}.{_module.name}")

__all__ = ["CATALOGUE", "Argument", "Check", "Family", "Slot"]
