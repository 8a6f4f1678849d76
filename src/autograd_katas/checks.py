"""The assertions that katas share. A failure says what came, what was due, and what to suspect."""

from typing import Any

import torch
from torch import Tensor, nn

__all__ = ["CheckFailed", "count_hooks", "expect_close", "expect_tensor", "require"]

# Loose enough for another order of operations, or a float32 constant in a float64 program.
_TOLERANCE = {torch.float64: 1e-6, torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 3e-2}


class CheckFailed(AssertionError):
    """A check's own finding. It is shown as written, with no exception name in front."""


def require(condition: object, message: str) -> None:
    """Fail with `message` unless `condition` holds."""
    if not condition:
        raise CheckFailed(message)


def expect_tensor(got: Any, like: Tensor, what: str, suggests: str = "") -> None:
    """`got` must be a tensor with the shape, dtype and device of `like`."""
    if not isinstance(got, Tensor):
        came = "None" if got is None else f"a {type(got).__name__}"
        raise CheckFailed(f"{what}: expected a tensor, got {came}.\n{suggests}".strip())
    for aspect, due, found in (
        ("shape", list(like.shape), list(got.shape)),
        ("dtype", like.dtype, got.dtype),
        ("device", like.device, got.device),
    ):
        require(found == due, f"{what}: expected {aspect} {due}, got {found}.")


def expect_close(
    got: Any, expected: Tensor, what: str, suggests: str = "", *, tolerance: float | None = None
) -> None:
    """`got` must equal `expected` in type, shape, dtype, device and, up to rounding, value.

    An entry may be off by `tolerance` times its own size plus a tenth of the largest entry's,
    so tiny tensors are judged as strictly as large ones. NaN equals nothing.
    """
    expect_tensor(got, expected, what, suggests)
    if tolerance is None:
        tolerance = _TOLERANCE.get(expected.dtype, 0.0)
    found, due = (tensor.detach().cpu().to_dense().double() for tensor in (got, expected))
    scale = due.nan_to_num(0, 0, 0).abs().max().item() if due.numel() else 0.0
    wrong = ~torch.isclose(found, due, rtol=tolerance, atol=tolerance * scale / 10)
    if not wrong.any():
        return
    # As few digits as still tell the two apart.
    barely = torch.isclose(found, due, rtol=2e-4, atol=0)[wrong].all()
    digits = 12 if barely else 5
    if due.numel() <= 6:
        detail = f"expected {_numbers(due, digits)}, got {_numbers(found, digits)}"
    else:
        gaps = (found - due).abs().nan_to_num(nan=torch.inf).masked_fill(~wrong, -1)
        worst = tuple((gaps == gaps.max()).nonzero()[0].tolist())
        detail = (
            f"{int(wrong.sum())} of {due.numel()} entries are wrong; at {list(worst)} "
            f"expected {_numbers(due[worst], digits)}, got {_numbers(found[worst], digits)}"
        )
    raise CheckFailed(f"{what}: {detail}.\n{suggests}".strip())


def count_hooks(model: nn.Module) -> int:
    """How many hooks sit on `model`, its submodules and its parameters, or on all modules."""
    tables = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
    found = [getattr(module, table) for module in model.modules() for table in tables]
    found += [getattr(nn.modules.module, f"_global{table}") for table in tables]
    for parameter in model.parameters():
        found += [parameter._backward_hooks, parameter._post_accumulate_grad_hooks]
    return sum(len(hooks or ()) for hooks in found)


def _numbers(values: Tensor, digits: int) -> str:
    if values.dim() == 0:
        return f"{values.item():.{digits}g}"
    return f"[{', '.join(_numbers(row, digits) for row in values)}]"
