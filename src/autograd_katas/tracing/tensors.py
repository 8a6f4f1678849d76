"""Looks at tensors without keeping them."""

import cmath
from typing import Any, Literal

import torch
from torch import Tensor

from autograd_katas.tracing import internals

Fault = Literal["NaN", "infinite"]
MAX_VALUES_SHOWN = 4
MAX_ITEMS_SHOWN = 6


def tensors_in(value: Any, depth: int = 3) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if not depth or not isinstance(value, list | tuple):
        return []
    # The long list in `torch.tensor(data)` is not worth a search.
    if len(value) > 64 and isinstance(value[0], int | float):
        return []
    return [tensor for item in value for tensor in tensors_in(item, depth - 1)]


def shape_of(tensor: Tensor) -> str:
    if torch.nn.parameter.is_lazy(tensor):
        return "[lazy]"
    return "[nested]" if tensor.is_nested else str(list(tensor.shape))


def fault_in(value: Any) -> Fault | None:
    """The worst kind of non-finite number in these tensors."""
    faults = {_fault(internals.stored_values(tensor)) for tensor in tensors_in(value)}
    return "NaN" if "NaN" in faults else "infinite" if "infinite" in faults else None


def _fault(tensor: Tensor) -> Fault | None:
    if not _is_numeric(tensor):
        return None
    tensor = tensor.detach()
    # One pass settles the usual case. A sum can overflow, so it never settles the other.
    if cmath.isfinite(tensor.sum().item()) or tensor.isfinite().all():
        return None
    return "NaN" if tensor.isnan().any() else "infinite"


def _is_numeric(tensor: Tensor) -> bool:
    inexact = tensor.is_floating_point() or tensor.is_complex()
    has_few_operations = tensor.element_size() == 1 or tensor.dtype == torch.complex32
    return inexact and not has_few_operations and internals.is_plain(tensor)


def describe(value: Any, depth: int = 2) -> str:
    """A value in a few words. Never calls a `repr`, which could run the user's code."""
    if isinstance(value, Tensor):
        return _describe_tensor(value)
    if isinstance(value, list | tuple) and depth:
        items = [describe(item, depth - 1) for item in value[:MAX_ITEMS_SHOWN]]
        if len(value) > MAX_ITEMS_SHOWN:
            items.append(f"and {len(value) - MAX_ITEMS_SHOWN} more")
        body = ", ".join(items)
        if isinstance(value, list):
            return f"list({body})"
        return f"({body},)" if len(value) == 1 else f"({body})"
    return "None" if value is None else type(value).__name__


def _describe_tensor(tensor: Tensor) -> str:
    shape = shape_of(tensor)
    if not _is_numeric(tensor) or not tensor.numel():
        return shape
    tensor = tensor.detach()
    if tensor.numel() <= MAX_VALUES_SHOWN:
        return f"{shape} = " + " ".join(f"{value:.3g}" for value in tensor.flatten().tolist())
    if tensor.element_size() < 4:
        tensor = tensor.float()
    return f"{shape} norm {torch.linalg.vector_norm(tensor).item():.3g}"
