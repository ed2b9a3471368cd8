"""How the data plane says no."""


class Refused(Exception):
    """A request is not carried out. `code` is the HTTP status that says so."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code
