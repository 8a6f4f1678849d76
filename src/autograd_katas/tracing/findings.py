"""What a trace can find, and which kata teaches it."""

import contextlib
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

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


class Curriculum:
    """Which kata teaches what, from the `teaches` tags of the bundled katas."""

    @cached_property
    def _first_with_tag(self) -> dict[str, str]:
        slugs: dict[str, str] = {}
        for kata in Workspace.bundled().katas:
            # A kata that someone is still writing must not cost the report.
            with contextlib.suppress(KataError):
                for tag in kata.meta.teaches:
                    slugs.setdefault(tag, kata.slug)
        return slugs

    def kata_teaching(self, kind: Kind, detail: str | None) -> str | None:
        return self._first_with_tag.get(f"{kind}:{detail}") or self._first_with_tag.get(kind)
