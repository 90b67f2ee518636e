"""A deepagents backend: create_deep_agent(backend=SandboxdBackend(box))."""

from sandboxd import AsyncClient, Sandbox, errors
from sandboxd._extras import needs
from sandboxd.results import ExecResult

with needs("deepagents"):
    from deepagents.backends.protocol import (
        ExecuteResponse,
        FileDownloadResponse,
        FileUploadResponse,
    )
    from deepagents.backends.sandbox import BaseSandbox

_FILE_ERRORS = {
    "ENOENT": "file_not_found",
    "EACCES": "permission_denied",
    "EPERM": "permission_denied",
    "EROFS": "permission_denied",
    "EISDIR": "is_directory",
    "ENOTDIR": "invalid_path",
    "ENAMETOOLONG": "invalid_path",
}


def _response(result: ExecResult) -> ExecuteResponse:
    notes = [f"\n[the sandbox ran into its {limit} limit]" for limit in result.limits_hit]
    if result.reason == "timeout":
        notes.append("\n[the command timed out, and was killed]")
    # The base class parses the output of its own commands, which succeed.
    output = result.stdout + "".join(notes if result.exit_code else [])
    return ExecuteResponse(output, result.exit_code, result.truncated)


def _is_valid(path: str) -> bool:
    return path.startswith("/") and "\0" not in path


def _name(error: errors.FileError) -> str:
    return _FILE_ERRORS.get(error.errno or "", error.message)


class SandboxdBackend(BaseSandbox):
    """Works in `box`, which stays the caller's to close. Its image needs python3."""

    def __init__(self, box: Sandbox) -> None:
        self.box = box
        self._client = AsyncClient(box.socket)

    @property
    def id(self) -> str:
        return self.box.task_id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return _response(self.box.exec(command, timeout=timeout, merge_stderr=True))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """The base class would use a thread, which a cancel does not reach."""
        result = await self._client.exec(self.id, command, timeout=timeout, merge_stderr=True)
        return _response(result)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not _is_valid(path):
            return FileUploadResponse(path, "invalid_path")
        try:
            self.box.write_file(path, content)
        except errors.FileError as error:
            return FileUploadResponse(path, _name(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not _is_valid(path):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, self.box.read_file(path, encoding="base64").content)
        except errors.FileError as error:
            return FileDownloadResponse(path, error=_name(error))
