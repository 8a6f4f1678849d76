"""Finds the first NaN or infinite gradient that reaches a leaf, and the line that caused it."""

from typing import NamedTuple

from autograd_katas.tracing.findings import Kind
from autograd_katas.tracing.graph import ForwardFault
from autograd_katas.tracing.record import Record, Spot, Trouble, counted
from autograd_katas.tracing.source import Site
from autograd_katas.tracing.tensors import Fault


class Source(NamedTuple):
    """Where a gradient stopped being finite."""

    fault: Fault
    spot: Spot
    culprit: str
    site: Site | None
    forward: ForwardFault | None = None


class NonFinite:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._pending: Trouble | None = None
        self._reported = False
        self._overflows = 0
        self._is_scaled = False

    def reached_leaf(self, source: Source, leaf: str, arrived_as: Fault) -> None:
        if self._pending or self._reported:
            return
        site = source.site or source.spot.backward.site or self._record.start
        article = "a" if source.fault == "NaN" else "an"
        first = f"was the first to return {article} {source.fault} gradient, which reached {leaf}"
        if arrived_as != source.fault:
            first += f" as {arrived_as} values"
        message = f"{source.culprit}, from this line, {first}."
        # An infinite input, such as an attention mask, is often meant. A NaN never is.
        forward = source.forward
        if forward and forward.site and forward.fault in ("NaN", source.fault):
            message = (
                f"The forward pass made {forward.fault} values here. In backward, "
                f"{source.culprit} from {site.seen_from(forward.site)} {first}."
            )
            site = forward.site
        self._pending = Trouble(Kind.NON_FINITE_GRADIENT, site, message, None, source.spot)

    def scaler_checked(self) -> None:
        """GradScaler provokes overflow on purpose, and skips the step when it finds some."""
        self._overflows += self._pending is not None
        self._is_scaled = True
        self._pending = None

    def optimiser_stepped(self) -> None:
        if self._pending:
            self._record.report(self._pending)
            self._pending, self._reported = None, True

    def conclude(self) -> None:
        # A scaled run may end halfway through accumulating, before the scaler has looked.
        if not self._is_scaled:
            self.optimiser_stepped()
        if self._overflows:
            self._record.note(
                f"GradScaler met non-finite gradients in {counted(self._overflows, 'step')}. "
                "It skips such steps, and a few are normal."
            )
