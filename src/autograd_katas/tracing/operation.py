"""One call into torch, as the tracer's watchers see it."""

from functools import cached_property
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from autograd_katas.tracing import internals
from autograd_katas.tracing.source import Site, is_users, user_site
from autograd_katas.tracing.tensors import tensors_in

# These read no values, write none and raise no warning, and are most of all calls.
QUERIES = frozenset(
    """
    shape size dim ndim ndimension numel nelement stride dtype device layout element_size
    requires_grad is_leaf grad_fn is_sparse is_cuda is_cpu is_meta is_nested is_complex
    is_floating_point is_contiguous _set_grad_enabled __hash__
    """.split()  # noqa: SIM905
)
# These take only a shape, a type or a device from their first operand,
SHAPED_LIKE = frozenset(
    """
    zeros_like ones_like empty_like full_like rand_like randn_like randint_like
    new_zeros new_ones new_empty new_full new_tensor
    """.split()  # noqa: SIM905
)
# and these from all but their first.
SHAPED_AS = frozenset({"to", "type_as", "view_as", "expand_as", "reshape_as"})
IN_PLACE_OPERATORS = frozenset(
    """
    __setitem__ __iadd__ __isub__ __imul__ __idiv__ __itruediv__ __ifloordiv__ __imod__ __ipow__
    __iand__ __ior__ __ixor__ __ilshift__ __irshift__
    """.split()  # noqa: SIM905
)
SPELLINGS = {"__setitem__": "an indexed assignment", "data=": "an assignment to `.data`"}


def operation_name(function: Any) -> str:
    """`add_` for a method or function, `data` for reading a property, `data=` for setting it."""
    name = str(getattr(function, "__name__", ""))
    if name in ("__get__", "__set__"):
        attribute = getattr(function.__self__, "__name__", "property")
        return attribute if name == "__get__" else f"{attribute}="
    return name.partition(".")[0]


class Operation:
    """Made before the call and completed by `finish`. It must not outlive the call."""

    def __init__(self, name: str, args: Any, kwargs: dict[str, Any], caller: FrameType) -> None:
        self.name = name
        self.caller = caller
        self.operands = tensors_in(args) + tensors_in(kwargs)
        self.targets = self._targets(args, kwargs)
        self.grad_enabled = torch.is_grad_enabled()
        self.results: list[Tensor] = []
        self.written: list[Tensor] = []
        self.node_numbers = range(0)
        self._versions = [internals.version(operand) for operand in self.operands]
        self._first_node_number = internals.next_node_number()

    def _targets(self, args: Any, kwargs: dict[str, Any]) -> list[Tensor]:
        """What the call is going to write, to judge by its spelling."""
        in_place = self.name.endswith("_") and not self.name.endswith("__")
        if in_place or self.name in IN_PLACE_OPERATORS or kwargs.get("inplace") is True:
            return tensors_in(args[0]) if args else self.operands[:1]
        return tensors_in(kwargs.get("out"))

    def finish(self, result: Any) -> None:
        self.results = tensors_in(result)
        self.node_numbers = range(self._first_node_number, internals.next_node_number())
        # Operands that share memory share a counter, so the spelling says which one was written.
        changed = [
            operand
            for operand, before in zip(self.operands, self._versions, strict=True)
            if internals.version(operand) != before
        ]
        targets = [each for each in changed if any(each is target for target in self.targets)]
        self.written = targets or changed

    @property
    def sources(self) -> list[Tensor]:
        """The operands whose values are read."""
        if self.name in SHAPED_LIKE:
            return self.operands[1:]
        return self.operands[:1] if self.name in SHAPED_AS else self.operands

    @cached_property
    def site(self) -> Site | None:
        return user_site(self.caller)

    @property
    def by_user(self) -> bool:
        return is_users(self.caller.f_code.co_filename)

    @property
    def spelling(self) -> str:
        return SPELLINGS.get(self.name, f"`{self.name}`")
