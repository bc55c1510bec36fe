"""The exception for invalid input."""

from string.templatelib import Template

from bayesval.messages import Message


class InputError(ValueError):
    """Input that cannot be used.

    It is a ``ValueError``. Its message names the cause and, where there is one, the fix.

    Examples
    --------
    >>> import bayesval as bv
    >>> try:
    ...     bv.read_runs("absent.csv")
    ... except bv.InputError as error:
    ...     print("does not exist" in str(error))
    True
    """

    def __init__(self, message: object = "") -> None:
        # Users' functions may raise it as they would a ValueError, with any object or none.
        self.message = Message(message if isinstance(message, Template | Message) else str(message))
        super().__init__(str(self.message))
