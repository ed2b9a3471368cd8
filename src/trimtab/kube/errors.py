"""What can go wrong between a user, trimtab and the API server."""


class UsageError(Exception):
    """A mistake that the user can correct. The command line prints it as one line, without a traceback."""


class KubeError(Exception):
    """A request did not succeed."""


class Unreachable(KubeError):
    """No answer came. A write may have happened all the same."""


class ApiError(KubeError):
    """The API server refused a request."""

    def __init__(self, code: int, reason: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.retry_after = retry_after


class Unauthorized(ApiError):
    """401: the credentials were not accepted."""


class Forbidden(ApiError):
    """403: this identity lacks the right, or an admission rule said no."""


class NotFound(ApiError):
    """404: no such object, or no such kind."""


class Conflict(ApiError):
    """409: the object has changed since it was read."""


class AlreadyExists(Conflict):
    """409: the name is taken."""


class Expired(ApiError):
    """410: the server no longer has the history that a watch or a page asked for."""


class Invalid(ApiError):
    """422: the object breaks a rule of its kind."""


_BY_CODE = {401: Unauthorized, 403: Forbidden, 404: NotFound, 409: Conflict, 410: Expired, 422: Invalid}


def api_error(code: int, reason: str, message: str, retry_after: float | None = None) -> ApiError:
    """The most specific error for a refusal."""
    kind = AlreadyExists if reason == "AlreadyExists" else _BY_CODE.get(code, ApiError)
    return kind(code, reason, message, retry_after)
