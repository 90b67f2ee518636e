"""One class for each kind of error: the protocol's, and then the client's own."""

from typing import Any


class SandboxError(Exception):
    """`retryable` says that the call did nothing, and may work later."""

    kind = "internal"

    def __init__(self, message: str, code: int | None = None, **data: Any) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.data = data
        self.retryable = False
        vars(self).update(data)


class ParseError(SandboxError):
    kind = "parse_error"


class InvalidRequestError(SandboxError):
    kind = "invalid_request"


class MethodNotFoundError(SandboxError):
    kind = "method_not_found"


class InvalidParamsError(SandboxError):
    kind = "invalid_params"
    param: str | None = None


class InternalError(SandboxError):
    kind = "internal"


class TaskNotFoundError(SandboxError):
    kind = "task_not_found"


class ConflictError(SandboxError):
    kind = "conflict"
    param: str | None = None


class ForbiddenError(SandboxError):
    kind = "forbidden"
    param: str | None = None


class CapacityError(SandboxError):
    kind = "capacity"


class TooLargeError(SandboxError):
    kind = "too_large"
    limit: int | None = None


class DeadlineExceededError(SandboxError):
    kind = "deadline_exceeded"


class CallCancelledError(SandboxError):
    kind = "cancelled"
    cause: str | None = None


class EngineUnavailableError(SandboxError):
    kind = "engine_unavailable"


class EngineError(SandboxError):
    kind = "engine_error"


class ImageNotFoundError(SandboxError):
    kind = "image_not_found"


class SandboxLostError(SandboxError):
    kind = "sandbox_lost"
    cause: str | None = None


class FileError(SandboxError):
    kind = "file_error"
    errno: str | None = None
    path: str | None = None


class NotFoundError(SandboxError):
    kind = "not_found"


class UnsupportedError(SandboxError):
    kind = "unsupported"


class GitError(SandboxError):
    kind = "git_error"
    output: str | None = None


class UnauthenticatedError(SandboxError):
    """The key is wrong, has expired or was deleted."""

    kind = "unauthenticated"


class NotReadyError(SandboxError):
    """The entrypoint failed before `ready_command` had succeeded."""

    kind = "not_ready"
    output: str | None = None


class DaemonUnavailableError(SandboxError):
    """No daemon listens at the socket, or can be reached through the URL."""

    kind = "daemon_unavailable"


class BadCertificateError(SandboxError):
    """The gateway's certificate cannot be trusted."""

    kind = "bad_certificate"


class InvalidUseError(SandboxError):
    """The URL is malformed, or holds a secret."""

    kind = "invalid_use"


class PermissionDeniedError(SandboxError):
    """This user may not use the socket."""

    kind = "permission_denied"


class ConnectionLostError(SandboxError):
    """The connection ended. Whether the call took effect is not known."""

    kind = "connection_lost"


class ProtocolError(SandboxError):
    """The peer, or the sandbox behind it, gave an answer that cannot be right."""

    kind = "protocol_error"


_BY_KIND = {error.kind: error for error in SandboxError.__subclasses__()}


def from_answer(error: dict[str, Any]) -> SandboxError:
    """The exception for an answer's `error`. A kind from a newer daemon is a plain SandboxError."""
    data = error.get("data", {})
    return _BY_KIND.get(data.get("kind"), SandboxError)(error["message"], error["code"], **data)
