"""The one exception that is shown to users as a message, without a traceback."""


class KataError(Exception):
    """Something the user can put right. The message says what, and how."""
