"""Puts back the global state that an answer may leave behind."""

import os
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn.modules import module
from torch.optim.optimizer import Optimizer
from torch.utils._python_dispatch import _pop_mode

_SWITCHES: list[tuple[Callable[[], Any], Callable[[Any], object]]] = [
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    (torch.is_warn_always_enabled, torch.set_warn_always),
    (torch.get_num_threads, torch.set_num_threads),
    (partial(torch.is_autocast_enabled, "cpu"), partial(torch.set_autocast_enabled, "cpu")),
    (partial(torch.is_autocast_enabled, "cuda"), partial(torch.set_autocast_enabled, "cuda")),
    (os.getcwd, os.chdir),
]
# Where torch keeps the hooks that apply to every module and to every optimiser.
_GLOBAL_HOOKS = [
    (namespace, name)
    for namespace in (vars(module), Optimizer.__init__.__globals__)
    for name in namespace
    if name.startswith("_global_")
]


def seed(device: str) -> None:
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)
    if device != "cpu":
        torch.manual_seed(0)


@contextmanager
def isolated() -> Iterator[None]:
    switches = [(read, write, read()) for read, write in _SWITCHES]
    hooks = [(space, name, space[name], copy(space[name])) for space, name in _GLOBAL_HOOKS]
    # The checks' tensors are tiny: more threads only add waiting, and make fork unsafe.
    torch.set_num_threads(1)
    # Otherwise only the first check to meet a once-only warning would see it.
    torch.set_warn_always(True)
    try:
        yield
    finally:
        _leave_open_contexts()
        for read, write, value in switches:
            if read() != value:
                write(value)
        for space, name, original, content in hooks:
            space[name] = original
            if isinstance(original, dict):
                original.clear()
                original.update(content)


def _leave_open_contexts() -> None:
    """Undo context managers that were entered and never left."""
    if torch._C._len_torch_function_stack():
        torch.set_default_device(None)
    while torch._C._len_torch_function_stack():
        torch._C._pop_torch_function_stack()
    while torch._C._len_torch_dispatch_stack():
        _pop_mode()
    while _saved_tensor_hooks_are_set():
        torch._C._autograd._pop_saved_tensors_default_hooks()


def _saved_tensor_hooks_are_set() -> bool:
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("in use"):
            return False
    except RuntimeError:
        return True
