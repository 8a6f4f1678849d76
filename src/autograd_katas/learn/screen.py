"""Watch mode in a terminal: what is on the screen, and what the keys do."""

import signal
import sys
from collections.abc import Callable
from functools import partial

from rich.console import Console, Group, RenderableType
from rich.text import Text

from autograd_katas.catalog import Kata
from autograd_katas.errors import KataError
from autograd_katas.learn import keyboard, views
from autograd_katas.learn.answers import reset
from autograd_katas.learn.background import BackgroundTrace
from autograd_katas.learn.progress import Progress
from autograd_katas.learn.watch import Watch
from autograd_katas.runner import Runner
from autograd_katas.verdict import Verdict, printable

ENTER = ("\n", "\r")


class Screen(Watch):
    def __init__(self, kata: Kata, runner: Runner, console: Console) -> None:
        super().__init__(kata, runner)
        self._console = console
        self._progress = Progress(kata.root)
        self._trace = BackgroundTrace()
        self._status: RenderableType = Text("Loading torch ...", "dim")
        self._solved = False
        self._panel: RenderableType | None = None
        # While a question is open, keys go to its handler instead of to the commands.
        self._question: Callable[[str], None] | None = None
        self._started = False

    def run(self) -> None:
        if sys.platform != "win32":
            signal.signal(signal.SIGWINCH, lambda *_: self.post(self._draw))
        with keyboard.listening(lambda key: self.post(partial(self._press, key))):
            try:
                super().run()
            finally:
                self._trace.stop()

    def on_start(self) -> None:
        if self._started:
            self._status = Text("Checking ...", "dim")
        self._started, self._solved = True, False
        # Posted, so that the drawing overlaps with the check instead of delaying it.
        self.post(self._draw)

    def on_verdict(self, verdict: Verdict) -> None:
        self._status, self._solved = views.verdict(self.kata, verdict), verdict.solved
        self._draw()

    def on_error(self, message: str) -> None:
        self._status = Text(printable(message), "red")
        self._draw()

    def on_other_change(self) -> None:
        self._draw()

    def _commands(self) -> dict[str, Callable[[], None]]:
        commands: dict[str, Callable[[], None]] = {
            "hint": self._hint,
            "next": self._next,
            "list": partial(self._list, "", ""),
            "story": lambda: self._show(views.story(self.kata)),
            "trace": self._start_trace,
            "reset": self._ask_reset,
            "quit": sys.exit,
        }
        if self._solved and self.kata.solution.exists():
            commands = {"explain": lambda: self._show(views.explanation(self.kata)), **commands}
        return commands

    def _press(self, key: str) -> None:
        if key in (keyboard.END_OF_INPUT, "\x03"):
            sys.exit()
        question, self._question = self._question, None
        try:
            if question:
                question(key)
            elif key in ENTER:
                self._panel = None
                self.recheck()
            elif command := {name[0]: do for name, do in self._commands().items()}.get(key.lower()):
                command()
        except (KataError, OSError) as error:
            self._panel = Text(printable(str(error)), "red")
        self._draw()

    def _show(self, panel: RenderableType | None) -> None:
        self._trace.stop()
        self._panel = panel

    def _hint(self) -> None:
        self._show(views.hints(self.kata, self._progress.reveal_hint(self.kata)))

    def _next(self) -> None:
        if following := self._progress.next_unsolved(self.kata):
            self._switch(following)
        else:
            self._show(
                Text("Every kata is solved." if self._solved else "This is the last one left.")
            )

    def _switch(self, kata: Kata) -> None:
        self._progress.choose(kata)
        self.kata, self._solved, self._status = kata, False, Text("Checking ...", "dim")
        self._show(None)
        self.recheck()

    def _list(self, typed: str, key: str) -> None:
        katas = self._progress.workspace.katas
        if key in ("", "\x7f", "\b") or key in "0123456789":
            typed = (typed + key)[:4] if key.isdigit() else typed[:-1]
            prompt = Text(f"Type a number and Enter to go there, or Esc: {typed}", "bold")
            self._show(Group(views.menu(katas, self._progress.read(), self.kata), prompt))
            self._question = partial(self._list, typed)
        elif key in ENTER and 1 <= int(typed or 0) <= len(katas):
            self._switch(katas[int(typed) - 1])
        else:
            self._show(None)
            if key != "l":
                self._press(key)

    def _ask_reset(self) -> None:
        def answered(key: str) -> None:
            self._show(Text(reset(self.kata)) if key.lower() == "y" else None)

        self._show(Text("Go back to the starter? Your file is backed up first. [y/n]", "bold"))
        self._question = answered

    def _start_trace(self) -> None:
        waiting = Text("Tracing ...", "dim")

        def finished(report: str) -> None:
            if self._panel is waiting:
                self._panel = Text.from_ansi(report)
                self._draw()

        self._show(waiting)
        self._trace.start(self.kata, self._console, lambda text: self.post(partial(finished, text)))

    def _draw(self) -> None:
        keys = Text("  ").join(
            Text.assemble((name[0], "bold cyan"), f":{name}") for name in self._commands()
        )
        try:
            pointer = Text("The story behind it: press s, or open the README.md there.", "dim")
            top = [views.heading(self.kata), pointer, "", views.task(self.kata)]
        except (KataError, OSError) as error:
            top = [Text(printable(str(error)), "red")]
        bar = views.progress_bar(self._progress.workspace.katas, self._progress.read())
        panel = [self._panel, ""] if self._panel else []
        # One write for the whole screen, so that it does not flicker.
        with self._console:
            self._console.clear()
            self._console.print(Group(*top, "", self._status, "", *panel, bar, keys))
