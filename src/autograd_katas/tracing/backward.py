"""Watches one backward pass: each node as it runs, and each hook as it fires."""

import contextlib
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge

from autograd_katas.tracing import internals
from autograd_katas.tracing.calls import CUSTOM_BACKWARD, GRADIENT_ARGUMENTS, Call
from autograd_katas.tracing.dataflow import Dataflow
from autograd_katas.tracing.graph import Label, label_of, nodes_of, walk
from autograd_katas.tracing.hooks import Hook
from autograd_katas.tracing.internals import EngineCall, HookTable, Node
from autograd_katas.tracing.leaves import Cut
from autograd_katas.tracing.nonfinite import Source
from autograd_katas.tracing.patches import standing_in
from autograd_katas.tracing.record import Firing, Pass, Spot, Step, Trouble
from autograd_katas.tracing.saved import Role, Saved
from autograd_katas.tracing.source import Site, definition, user_site
from autograd_katas.tracing.tensors import describe, fault_in, shape_of, tensors_in

if TYPE_CHECKING:
    from autograd_katas.tracing.watchers import Watchers


@dataclass(eq=False)
class Visit:
    """The working state for one node, dropped when the pass ends."""

    spot: Spot
    label: Label
    leaf: Tensor | None
    edges: list["Visit | None"] = field(default_factory=list, repr=False)
    has_own_backward: bool = False
    overwritten: list[Saved] = field(default_factory=list)
    first_node_number: int = 0
    incoming_source: Source | None = None
    hook_source: Source | None = None


class BackwardPass:
    def __init__(
        self, watchers: "Watchers", call: EngineCall, outer: "BackwardPass | None"
    ) -> None:
        self._watchers = watchers
        self._scene = watchers.scene
        self._call = call
        # A checkpoint, or a hook, may run a backward pass of its own inside another.
        self._outer = outer
        self._outer_visit = outer.running if outer else None
        record = self._scene.record
        record.pass_count += 1
        self._pass = Pass(
            record.pass_count, user_site(), [] if outer else [*record.forward_firings]
        )
        if outer is None:
            record.forward_firings.clear()
            record.passes[self._pass.site] = self._pass
        self._undo = contextlib.ExitStack()
        self._visits: dict[Node, Visit] = {}
        self._running: list[Visit] = []
        self._gradients: dict[int | None, internals.Pin] = {}
        self._objection: tuple[Trouble, str] | None = None
        self.explained_error = False

    @property
    def running(self) -> Visit | None:
        return self._running[-1] if self._running else None

    def attach(self) -> None:
        edges = (
            get_gradient_edge(root) if isinstance(root, Tensor) else root
            for root in self._call.roots
            if not isinstance(root, Tensor) or root.requires_grad
        )
        roots = [edge.node for edge in edges]
        for node in walk(roots):
            self._visits[node] = self._visit(node)
        for node, visit in self._visits.items():
            visit.edges = [self._visits.get(child) for child, _ in node.next_functions]
            steps = (edge.spot.step for edge in visit.edges if edge)
            visit.spot.step.children = list(dict.fromkeys(steps))
            self._listen(node, visit)
        self._pass.roots = [self._visits[root].spot.step for root in dict.fromkeys(roots)]
        self._pass.size = len(self._visits)
        if self._outer_visit:
            for root in roots:
                self._visits[root].incoming_source = self._outer_visit.incoming_source

    def detach(self) -> None:
        self._undo.close()
        self._visits.clear()
        self._running.clear()

    def _visit(self, node: Node) -> Visit:
        tensor = internals.leaf_of(node)
        # A leaf's node may outlive any graph, so it gets no label.
        label = label_of(node) if tensor is None else Label()
        saved = [each.label for each in label.saved if each.role is not Role.GUESSED]
        step = Step(type(node).__name__, label.site, saved)
        if tensor is not None:
            leaf = self._watchers.leaves.of(tensor)
            leaf.was_in_a_graph = True
            leaf.was_differentiated |= self._call.create_graph
            step.site, step.leaf = leaf.made_at, f"{leaf.path or 'leaf'} {shape_of(tensor)}"
        return Visit(Spot(self._pass, step), label, tensor)

    def _listen(self, node: Node, visit: Visit) -> None:
        before = self._undo.enter_context(node.register_prehook(partial(self._before, visit)))
        after = self._undo.enter_context(node.register_hook(partial(self._after, visit)))
        for kind, handle in (("node pre-hook", before), ("node hook", after)):
            table = internals.table_of(handle)
            for key, hook in list(table.items()):
                if (
                    key != handle.id
                    and not internals.carries_module_hook(hook)
                    and definition(hook)
                ):
                    self._stand_in(kind, table, key, visit)
        tables = [("tensor hook", reference()) for reference in visit.label.tensor_hooks]
        if visit.leaf is not None:
            tables += internals.tensor_hooks(visit.leaf)
        for kind, hooks in tables:
            for key in list(hooks or ()):
                self._stand_in(kind, hooks or {}, key, visit)
        if internals.is_compiled(node):
            self._scene.record.cannot_see("compiled regions")
        elif internals.function_of(node) and node.name() != internals.MODULE_HOOK_NODE:
            wrap = lambda apply: partial(self._run_backward, node, visit, apply)  # noqa: E731
            self._undo.enter_context(internals.around_backward(node, wrap))
            visit.has_own_backward = definition(internals.backward_of(node)) is not None

    def _stand_in(self, kind: str, table: HookTable, key: int, visit: Visit) -> None:
        hook = self._watchers.hooks.find(kind, table, key)
        self._undo.enter_context(
            standing_in(table, key, partial(self.run_hook, hook, table, visit, ""))
        )

    # Nodes

    def _before(self, visit: Visit, gradients: Any) -> None:
        if self._watchers.backward is not self:
            return
        with self._scene.inspecting():
            self._running.append(visit)
            visit.spot.step.ran = True
            visit.first_node_number = internals.next_node_number()
            for consequence in visit.label.on_reached:
                consequence(visit.spot)
            visit.overwritten = [each for each in visit.label.saved if each.silent_write]
            # The user's own backward is blamed only if it is seen to read such a tensor.
            if not visit.has_own_backward:
                for saved in visit.overwritten:
                    self._watchers.saved.report_silent_write(saved, visit.spot)
            if visit.leaf is not None and gradients[0] is not None:
                self._watchers.training.gradient_reached(visit.leaf, visit.spot)
                self._reach_leaf(visit, visit.leaf, gradients[0])

    def _after(self, visit: Visit, returned: Any, incoming: Any) -> None:
        if self._watchers.backward is not self or visit not in self._running:
            return
        with self._scene.inspecting():
            self._running.remove(visit)
            self._objection = None
            if not self._call.keep_graph:
                for saved in visit.label.saved:
                    self._watchers.saved.release(saved)
            if self._call.create_graph:
                numbers = range(visit.first_node_number, internals.next_node_number())
                heads = nodes_of(tensors_in(returned))
                self._watchers.graph.label_new_nodes(heads, numbers, visit.label.site)
            for edge, gradient in zip(visit.edges, returned, strict=False):
                if edge and not edge.incoming_source and (fault := fault_in(gradient)):
                    step, label = visit.spot.step, visit.label
                    inherited = visit.incoming_source if fault_in(incoming) else None
                    own = Source(fault, visit.spot, step.name, label.site, label.input_fault)
                    edge.incoming_source = visit.hook_source or inherited or own

    def _reach_leaf(self, visit: Visit, tensor: Tensor, gradient: Tensor) -> None:
        visit.spot.step.gradient = describe(gradient)
        source = visit.hook_source or visit.incoming_source
        if source is None or not (fault := fault_in(gradient)):
            return
        # The inputs of an inner pass are stand-ins: their gradients go on into the outer graph.
        if self._outer is None or isinstance(tensor, nn.Parameter):
            name = self._watchers.leaves.of(tensor).name
            self._watchers.nonfinite.reached_leaf(source, name, fault)
        elif self._outer_visit:
            self._outer_visit.hook_source = source

    def finished(self, gradients: Any) -> None:
        """`autograd.grad` hands its gradients back, and runs no leaf's node."""
        if self._call.accumulates:
            return
        visits = {id(visit.leaf): visit for visit in self._visits.values()}
        for tensor, gradient in zip(self._call.inputs, gradients, strict=False):
            if gradient is not None and (visit := visits.get(id(tensor))):
                leaf = self._watchers.leaves.of(tensor)
                leaf.has_gradient = visit.spot.step.ran = True
                leaf.is_input |= not isinstance(tensor, nn.Parameter)
                self._reach_leaf(visit, tensor, gradient)

    def failed(self, error: BaseException) -> None:
        self._pass.raised = True
        if self._objection and self._objection[1] in str(error):
            self._scene.record.report(self._objection[0], fatal=True)
        if visit := self.running:
            visit.spot.step.raised = True
            if not self.explained_error:
                self._watchers.saved.explain_refusal(error, visit.label.saved, visit.spot)
        if self._outer:
            self._outer.explained_error = True

    # Hooks and custom backwards

    def run_hook(
        self,
        hook: Hook,
        table: HookTable,
        visit: Visit | None,
        owner: str,
        function: Any,
        *args: Any,
    ) -> Any:
        __tracebackhide__ = True
        visit = visit or self.running
        if visit is None:
            return function(*args)
        names = GRADIENT_ARGUMENTS.get(hook.kind, ())
        gradients = dict(zip(names, args[len(args) - len(names) :], strict=True))
        site = hook.defined or hook.site or self._scene.record.start
        call = Call(hook.kind, hook.title + owner, site, visit.spot, gradients)
        with self._scene.inspecting():
            self._watchers.hooks.fired(hook, table, visit.spot)
        self._scene.here.hook_depth += 1
        try:
            return self._run(call, visit, hook.defined, function, args)
        finally:
            self._scene.here.hook_depth -= 1

    def _run_backward(self, node: Node, visit: Visit, apply: Any, *args: Any) -> Any:
        __tracebackhide__ = True
        call = defined = None
        with self._scene.inspecting():
            defined = definition(internals.backward_of(node))
            title = f"backward of `{internals.function_of(node).__name__}`"
            site = defined or visit.label.site or self._scene.record.start
            gradients = {"grad_output": args[0] if len(args) == 1 else args}
            shapes = internals.input_shapes(node)
            call = Call(CUSTOM_BACKWARD, title, site, visit.spot, gradients, shapes)
        return self._run(call, visit, defined, apply, args) if call else apply(*args)

    def _run(self, call: Call, visit: Visit, defined: Site | None, function: Any, args: Any) -> Any:
        __tracebackhide__ = True
        record, here = self._scene.record, self._scene.here
        record.firing_count += 1
        firing = Firing(record.firing_count, call.title, defined, [])
        visit.spot.step.firings.append(firing)
        was_finite = False
        with self._scene.inspecting():
            firing.got = [f"{name} {describe(value)}" for name, value in call.gradients.items()]
            was_finite = not fault_in(call.incoming)
            saved = visit.label.saved if call.kind == CUSTOM_BACKWARD else []
            flow = Dataflow(call.incoming, self._gradients, {each.memory for each in saved})
            if defined and call.gradients:
                call.dataflow = flow
            else:
                flow.see_result([])

        outer_flow, here.dataflow = here.dataflow, call.dataflow
        try:
            with self._watchers.watching(), call.profiled():
                if not internals.modes_are_enabled():
                    here.lose_dataflow()
                result = function(*args)
        except Exception:
            visit.spot.step.raised = True
            raise
        finally:
            here.dataflow = outer_flow
            if call.dataflow:
                self._watchers.judge.judge_writes(call, call.dataflow)

        with self._scene.inspecting():
            firing.returned = describe(result)
            self._judge(call, visit, result, was_finite)
        return result

    def _see_withheld(self, call: Call, visit: Visit, result: Any) -> None:
        """A custom backward that returns None for a leaf may be why that leaf never learns."""
        gradients = result if isinstance(result, tuple) else (result,)
        pairs = zip(call.input_shapes, gradients, strict=False)
        needed = [gradient for shape, gradient in pairs if shape is not None]
        for edge, gradient in zip(filter(None, visit.edges), needed, strict=False):
            if gradient is None and edge.leaf is not None:
                cut = Cut(0, call.result_site, "returns None in the place of its gradient")
                leaf = self._watchers.leaves.of(edge.leaf)
                leaf.cut, leaf.used_at = cut, call.site
                leaf.used_without_grad, leaf.used_in_evaluating = False, None

    def _judge(self, call: Call, visit: Visit, result: Any, was_finite: bool) -> None:
        if self._objection is None and (objection := call.objection(result)):
            trouble = call.trouble(objection.kind, call.result_site, objection.complaint)
            self._objection = (trouble, objection.error_says)
        if call.kind != CUSTOM_BACKWARD and was_finite and (fault := fault_in(result)):
            visit.hook_source = Source(fault, visit.spot, f"The {call.title}", call.result_site)
        if call.dataflow and call.kind == CUSTOM_BACKWARD:
            self._see_withheld(call, visit, result)
        if call.dataflow:
            self._watchers.judge.judge_result(call, call.dataflow, result)
            for saved in visit.overwritten if call.kind == CUSTOM_BACKWARD else ():
                if saved.memory in call.dataflow.memory_read:
                    self._watchers.saved.report_silent_write(saved, visit.spot)
