"""Tells PyTorch which operators to leave whole: those with a converter. It rewrites the others."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.export.exported_program import _override_composite_implicit_decomp

from vkengine.torch.converters import registry

_Table = dict[Any, Callable[..., Any]]


@cache
def for_compile() -> _Table:
    """Composite operators are not in it, since PyTorch takes those apart unasked."""
    return {
        operator: decomposition
        for operator, decomposition in decomposition_table.items()
        if isinstance(operator, torch._ops.OpOverload)
        and not registry.find(operator)
        and not _is_composite(operator)
    }


def for_export() -> _Table:
    """`torch.export` leaves a composite operator whole unless it is listed."""
    listed = torch.export.default_decompositions().items()
    return {operator: rule for operator, rule in listed if not registry.find(operator)} | (
        for_compile()
    )


def composites_kept_whole() -> AbstractContextManager[None]:
    """Does for `torch.compile` what `torch.export` does, so that `linear` stays `linear`."""
    kept = dict.fromkeys(filter(_is_composite, registry.operators()), _decline)
    context: AbstractContextManager[None] = _override_composite_implicit_decomp(kept)
    return context


def _is_composite(operator: Any) -> bool:
    name, key = operator.name(), torch._C.DispatchKey.CompositeImplicitAutograd
    exists = torch._C._dispatch_has_kernel(name)
    return bool(exists and torch._C._dispatch_has_kernel_for_dispatch_key(name, key))


def _decline(*_: Any, **__: Any) -> Any:
    return NotImplemented
