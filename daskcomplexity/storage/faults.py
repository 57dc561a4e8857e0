"""Which storage errors pass, and what to tell the user about those that do not."""

import errno
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ..errors import InputError, RunError

T = TypeVar("T")

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LASTING = (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError)
# Clients of object stores raise these, which are not among the system's errors.
_CONNECTION_ERRORS: dict[str, tuple[str, ...]] = {
    "botocore.exceptions": ("ConnectionError", "HTTPClientError", "IncompleteReadError"),
    "aiohttp": ("ClientConnectionError", "ClientPayloadError"),
    "azure.core.exceptions": ("ServiceRequestError", "ServiceResponseError"),
}
_CREDENTIAL_ERRORS: dict[str, tuple[str, ...]] = {
    "botocore.exceptions": ("NoCredentialsError", "PartialCredentialsError", "CredentialRetrievalError")
}
_PAUSES = (0.02, 0.2, 1.0)


def may_pass(error: BaseException) -> bool:
    """Whether trying again can help, as after a timeout or a server's error."""
    lasting = isinstance(error, _LASTING) or getattr(error, "errno", None) in (*NO_ROOM, errno.EROFS, errno.ENOTEMPTY)
    return isinstance(error, _loaded(_CONNECTION_ERRORS)) or (isinstance(error, OSError) and not lasting)


def is_outage(error: BaseException) -> bool:
    """Whether the storage could not be reached at all, as while its server restarts."""
    # s3fs gives a server's own errors these numbers.
    unavailable = isinstance(error, OSError) and error.errno in (errno.EBUSY, getattr(errno, "EREMOTEIO", errno.EBUSY))
    return unavailable or isinstance(error, (ConnectionError, TimeoutError, *_loaded(_CONNECTION_ERRORS)))


def _loaded(errors: dict[str, tuple[str, ...]]) -> tuple[type[Exception], ...]:
    """These libraries are optional and slow to import, and one that is not loaded has raised nothing."""
    found = (getattr(sys.modules.get(module), name, None) for module, names in errors.items() for name in names)
    return tuple(filter(None, found))


def patiently(request: Callable[[], T]) -> T:
    """Make a request, and make it again after a fault that may pass."""
    for pause in _PAUSES:
        try:
            return request()
        except Exception as error:
            if not may_pass(error):
                raise
            time.sleep(pause)
    return request()


@contextmanager
def faults_explained(url: str) -> Iterator[None]:
    """Turn the system's errors, met while writing `url`, into ones that name the cause and the cure."""
    try:
        yield
    except Exception as error:
        if isinstance(error, (PermissionError, *_loaded(_CREDENTIAL_ERRORS))):
            raise InputError(f"No permission: {error}. Check the access rights or credentials for it.") from None
        if isinstance(error, OSError) and error.errno == errno.EROFS:
            raise InputError(f"{error.filename or url} is on a read-only disk. Write somewhere else.") from None
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise RunError(_no_room(url, error)) from None
        if not isinstance(error, (OSError, *_loaded(_CONNECTION_ERRORS))):
            raise
        raise RunError(
            f"Reading or writing kept failing ({error}). Check the storage and the network. A run with --output "
            "keeps its finished work: run the same command again to resume."
        ) from error


def _no_room(url: str, error: OSError) -> str:
    # Our own writes always name their file, so an error without a name comes from a library's scratch file.
    if str(error.filename).startswith(url):
        return (
            f"There is no room left to write {url} ({error.strerror}). Free some space, and run the same command to "
            "resume. `daskcomplexity plan` gives the space needed."
        )
    where = error.filename or f"the temporary folder ({tempfile.gettempdir()}) or the cache of compiled code"
    return (
        f"There is no room left in {where} ({error.strerror}). Free some space there, or point TMPDIR and "
        "NUMBA_CACHE_DIR at a larger disk, and run the same command to resume."
    )
