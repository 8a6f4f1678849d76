"""Chooses what to show of a trace, and folds a big graph down to its trouble spots.

The text and the picture are both drawn from an outline, so they cannot disagree.
"""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from autograd_katas.tracing.record import Firing, Pass, Record, Step, counted

MAX_STEPS = 20
MAX_PASSES = 3
MAX_FIRINGS = 4
MAX_SAVED = 4
MAX_SOURCE = 56
IDLE = " (did not run)"

Style = Literal["title", "source", "detail", "hook", "trouble", "faint"]


class Line(NamedTuple):
    text: str
    style: Style


@dataclass(eq=False)
class Box:
    """A node, or a fold that stands for several."""

    lines: list[Line]
    kind: Literal["node", "leaf", "fold", "trouble"]
    children: list["Box"] = field(default_factory=list, repr=False)
    # Edges to boxes that hang elsewhere in the tree.
    also_feeds: list["Box"] = field(default_factory=list, repr=False)
    size: int = 1

    @property
    def name(self) -> str:
        return self.lines[0].text.removesuffix(IDLE)


@dataclass
class Outline:
    title: str
    forward: list[Line]
    roots: list[Box]
    boxes: list[Box]


def printable(text: str) -> str:
    """Source lines and names are the user's text, and must not steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def outlines(record: Record) -> list[Outline]:
    """The passes with trouble in them, or else the one that raised, or else the largest."""
    troubled = [trouble.spot.backward for trouble in record.troubles if trouble.spot]
    raised = [each for each in record.passes.values() if each.raised]
    largest = sorted(record.passes.values(), key=lambda each: (each.size, each.number))[-1:]
    chosen = list(dict.fromkeys(troubled + raised))[:MAX_PASSES] or largest
    if not chosen:
        forward = _forward_lines(list(record.forward_firings))
        return [Outline("No backward pass was seen.", forward, [], [])]
    return [_outline(record, each) for each in chosen]


def _outline(record: Record, backward: Pass) -> Outline:
    marks: dict[Step, list[str]] = {}
    for number, trouble in enumerate(record.troubles, start=1):
        if trouble.spot and trouble.spot.backward is backward:
            marks.setdefault(trouble.spot.step, []).append(f"finding {number}: {trouble.kind}")
    parents = _spanning_tree(backward.roots)
    shown = _steps_to_show(backward, parents, marks)
    orders = sorted(firing.order for step in parents for firing in step.firings)
    numbers = {order: number for number, order in enumerate(orders, start=1)}

    heads = _fold_heads(parents, shown)
    members: dict[Step, list[Step]] = {}
    for step, head in heads.items():
        members.setdefault(head, []).append(step)
    boxes: dict[Step, Box] = {}
    quoted = set()
    for head, steps in members.items():
        if len(steps) > 1:
            boxes[head] = _fold_box(steps)
        else:
            # One line of source often makes several nodes, and is quoted for the first.
            boxes[head] = _node_box(head, marks.get(head, []), numbers, head.site not in quoted)
            quoted.add(head.site)
    for head, box in reversed(boxes.items()):
        if parent := parents[head]:
            boxes[heads[parent]].children.insert(0, box)
            boxes[heads[parent]].size += box.size
    for head, box in boxes.items():
        if box.kind != "fold":
            others = (boxes.get(child) for child in head.children if parents[child] is not head)
            box.also_feeds = [other for other in others if other and other.kind != "fold"]

    where = f" at {backward.site}" if backward.site else ""
    title = f"Backward pass {backward.number} of {record.pass_count}{where}"
    title += f", {counted(backward.size, 'node')}" + (", raised" if backward.raised else "")
    roots = [box for head, box in boxes.items() if parents[head] is None]
    forward = _forward_lines(backward.forward_firings)
    return Outline(printable(title), forward, roots, list(boxes.values()))


def _spanning_tree(roots: list[Step]) -> dict[Step, Step | None]:
    """Each step with its parent, parents first. A step hangs below the last that feeds it."""
    steps, seen = list(roots), set(roots)
    for step in steps:
        steps.extend(child for child in step.children if child not in seen)
        seen.update(step.children)
    feeders = Counter(child for step in steps for child in step.children)
    order = [root for root in roots if not feeders[root]]
    parents: dict[Step, Step | None] = dict.fromkeys(order)
    for step in order:
        for child in step.children:
            feeders[child] -= 1
            if not feeders[child]:
                parents[child] = step
                order.append(child)
    return parents


def _steps_to_show(
    backward: Pass, parents: dict[Step, Step | None], marks: dict[Step, list[str]]
) -> set[Step]:
    if len(parents) <= MAX_STEPS:
        return set(parents)
    troubled = [step for step in parents if step in marks or step.raised]
    hooked = [step for step in parents if step.firings]
    centres = troubled or hooked[: MAX_STEPS // 2] or backward.roots[:1]
    shown = {*backward.roots[:1], *centres}
    # With trouble to look at, its neighbours are enough.
    limit = min(MAX_STEPS, len(shown) + 6) if troubled else MAX_STEPS * 2 // 3
    waiting = deque(centres)
    while waiting:
        step = waiting.popleft()
        for neighbour in (parents[step], *step.children):
            if neighbour and neighbour not in shown and len(shown) < limit:
                shown.add(neighbour)
                waiting.append(neighbour)
    return shown


def _fold_heads(parents: dict[Step, Step | None], shown: set[Step]) -> dict[Step, Step]:
    """For each step, the first step of its box. All that is hidden below a step is one fold."""
    heads: dict[Step, Step] = {}
    fold_below: dict[Step | None, Step] = {}
    for step, parent in parents.items():
        if step in shown:
            heads[step] = step
        elif parent is None or parent in shown:
            heads[step] = fold_below.setdefault(parent, step)
        else:
            heads[step] = heads[parent]
    return heads


def _node_box(step: Step, marks: list[str], numbers: dict[int, int], quote: bool) -> Box:
    idle = "" if step.ran or step.raised else IDLE
    lines = [Line((step.leaf or step.name) + idle, "faint" if idle else "title")]
    if step.site:
        source = _shortened(step.site.text) if quote or marks else ""
        lines.append(Line(f"{step.site}  {source}".rstrip(), "source"))
    if step.saved:
        more = len(step.saved) - MAX_SAVED
        saved = ", ".join(step.saved[:MAX_SAVED]) + (f" and {more} more" if more > 0 else "")
        lines.append(Line(f"saved {saved}", "detail"))
    for firing in step.firings[:MAX_FIRINGS]:
        lines += _firing_lines(firing, numbers[firing.order])
    if len(step.firings) > MAX_FIRINGS:
        lines.append(Line(f"and {counted(len(step.firings) - MAX_FIRINGS, 'more hook')}", "hook"))
    if step.gradient:
        lines.append(Line(f"gradient {step.gradient}", "detail"))
    if step.raised:
        lines.append(Line("backward raised here", "trouble"))
    lines += [Line(f"!! {mark}", "trouble") for mark in marks]
    lines = [Line(printable(text), style) for text, style in lines]
    return Box(lines, "trouble" if marks or step.raised else "leaf" if step.leaf else "node")


def _fold_box(steps: list[Step]) -> Box:
    calls = sum(len(step.firings) for step in steps)
    text = f"... {len(steps)} nodes" + (f" and {counted(calls, 'hook call')}" if calls else "")
    return Box([Line(f"{text} folded", "faint")], "fold")


def _firing_lines(firing: Firing, number: int) -> list[Line]:
    where = f"  {firing.site}" if firing.site else ""
    return [
        Line(f"({number}) {firing.title}{where}", "hook"),
        *(Line(f"    got {each}", "detail") for each in firing.got),
        Line(f"    returned {firing.returned}", "detail"),
    ]


def _forward_lines(firings: list[Firing]) -> list[Line]:
    shown = firings[-2 * MAX_FIRINGS :]
    skipped = len(firings) - len(shown)
    lines = [Line("... earlier calls folded", "faint")] if skipped else []
    for number, firing in enumerate(shown, start=skipped + 1):
        lines += _firing_lines(firing, number)
    return [Line(printable(text), style) for text, style in lines]


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_SOURCE else text[: MAX_SOURCE - 3] + "..."
