"""What a trace can find, and which kata teaches it."""

from dataclasses import dataclass
from enum import StrEnum

from autograd_katas.catalog import Workspace
from autograd_katas.errors import KataError


class Kind(StrEnum):
    HOOK_NEVER_FIRED = "hook-never-fired"
    HOOK_STACKED = "hook-stacked"
    SAVED_TENSOR_MODIFIED = "saved-tensor-modified"
    WRONG_GRADIENT_COUNT = "wrong-gradient-count"
    WRONG_GRADIENT_SHAPE = "wrong-gradient-shape"
    INCOMING_GRADIENT_IGNORED = "incoming-gradient-ignored"
    INCOMING_GRADIENT_MODIFIED = "incoming-gradient-modified"
    MODIFIED_GRADIENT_DISCARDED = "modified-gradient-discarded"
    PARAMETER_WITHOUT_GRADIENT = "parameter-without-gradient"
    TENSOR_NOT_OPTIMISED = "tensor-not-optimised"
    NON_FINITE_GRADIENT = "non-finite-gradient"


LOOKED_FOR = (
    "hooks that never fire or pile up; writes to saved tensors; hooks and custom backwards that "
    "return the wrong count or shape, ignore or overwrite the incoming gradient, or discard a "
    "modified copy; parameters that get no gradient or that no optimiser holds; NaN and infinite "
    "gradients"
)


@dataclass(frozen=True)
class Finding:
    """One fault, at a line of the user's. `kata` is the slug of the kata that teaches it."""

    kind: str
    file: str
    line: int
    message: str
    kata: str | None


def kata_teaching(kind: Kind, detail: str | None) -> str | None:
    """The first kata tagged `kind:detail`, or else the first tagged `kind`."""
    taught: dict[str, str] = {}
    for kata in Workspace.bundled().katas:
        try:
            tags = kata.meta.teaches
        except KataError:  # A kata that someone is still writing must not cost the report.
            continue
        for tag in tags:
            taught.setdefault(tag, kata.slug)
    return taught.get(f"{kind}:{detail}") or taught.get(kind)
