"""Single key presses, without Enter and without echo."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

END_OF_INPUT = "\x04"

if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def _unbuffered() -> Iterator[None]:
        yield

    def _read() -> str:
        return msvcrt.getwch()

else:
    import termios
    import tty

    @contextmanager
    def _unbuffered() -> Iterator[None]:
        saved = termios.tcgetattr(0)
        try:
            tty.setcbreak(0)
            yield
        finally:
            # The terminal may be gone: closing it is one way to quit.
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSADRAIN, saved)

    def _read() -> str:
        try:
            return os.read(0, 64).decode(errors="replace") or END_OF_INPUT
        except OSError:
            return END_OF_INPUT


@contextmanager
def listening(on_key: Callable[[str], None]) -> Iterator[None]:
    """Call `on_key`, from another thread, for each key pressed inside the block."""

    def listen() -> None:
        while (keys := _read()) != END_OF_INPUT:
            # An arrow key arrives as an escape sequence, whose letters are not commands.
            for key in ["\x1b"] if keys.startswith("\x1b") else keys:
                on_key(key)
        on_key(END_OF_INPUT)

    with _unbuffered():
        threading.Thread(target=listen, daemon=True).start()
        yield
