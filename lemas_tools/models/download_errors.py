"""Classify download failures: their cause, a hint for the user, and whether to retry."""

import errno
import logging
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lemas_tools.errors import UnavailableError

log = logging.getLogger(__name__)

MAX_RETRIES = 5
MAX_CONNECTION_RETRIES = 2  # a machine without a network should fail in seconds
MAX_RETRY_AFTER_SECONDS = 310  # the hub's rate limits reset every five minutes
INITIAL_BACKOFF_SECONDS = 1.0

_STORAGE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.ENOTDIR, errno.EEXIST)


@dataclass
class DownloadError(Exception):
    cause: str
    hint: str
    max_retries: int = 0
    retry_after_seconds: float = 0.0


@dataclass(frozen=True)
class Download:
    """One file of the model that the user called `model_name`."""

    model_name: str
    repo: str
    filename: str

    @property
    def offline_hint(self) -> str:
        return (
            f"run `lemas models pull {self.model_name}` on a machine with a network and share its HF_HOME, "
            "or pass a directory that holds the model"
        )

    def run[Result](self, request: Callable[[], Result]) -> Result:
        """Call `request`, with exponential backoff after transient failures. Raises `UnavailableError`."""
        from huggingface_hub.constants import HF_HUB_OFFLINE

        if HF_HUB_OFFLINE:
            cause = "it is not in the cache and HF_HUB_OFFLINE is set"
            raise self._create_error(DownloadError(cause, f"Unset it, or {self.offline_hint}"))
        retry_count = 0
        while True:
            try:
                return request()
            except Exception as error:  # the hub client propagates the errors of its transports
                failure = self._convert_error(error)
                if retry_count >= failure.max_retries:
                    raise self._create_error(failure, retry_count) from error
            # The jitter spreads out shards that started together.
            backoff = INITIAL_BACKOFF_SECONDS * 2**retry_count * random.Random().uniform(1, 1.25)
            delay = max(backoff, failure.retry_after_seconds)
            log.info("%s of %s: %s; retrying in %.0f s", self.filename, self.repo, failure.cause, delay)
            time.sleep(delay)
            retry_count += 1

    def _create_error(self, failure: DownloadError, retry_count: int = 0) -> UnavailableError:
        attempts = f" ({retry_count + 1} attempts)" if retry_count else ""
        return UnavailableError(
            f"cannot get {self.filename} of {self.repo}: {failure.cause}{attempts}. {failure.hint}"
        )

    def _convert_error(self, error: BaseException) -> DownloadError:
        import httpx2
        from huggingface_hub import errors

        if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
            error = error.__cause__
        detail = str(error).strip().partition("\n")[0][:160].removesuffix(".") or type(error).__name__
        match error:
            case DownloadError():
                return error
            case errors.HfHubHTTPError() | httpx2.HTTPStatusError():
                return self._convert_response(error, error.response)
            case errors.HFValidationError():
                return DownloadError(detail, "Pass a hub id of the form owner/name, or an existing path")
            case errors.FileMetadataError() | httpx2.UnsupportedProtocol():
                cause = "the server does not answer as a Hugging Face hub does"
                return DownloadError(cause, "Check HF_ENDPOINT and HTTPS_PROXY")
            case OSError(errno=code) if code in _STORAGE_ERRNOS:
                cause = f"the cache cannot be written ({detail})"
                return DownloadError(cause, "Set HF_HOME to a writable directory with enough free space")
            case httpx2.ConnectError() if "CERTIFICATE_VERIFY_FAILED" in detail:
                cause = f"the server's TLS certificate is not trusted ({detail})"
                return DownloadError(cause, "Behind a proxy, set SSL_CERT_FILE to its CA bundle")
            case httpx2.ConnectError() | httpx2.ConnectTimeout() | httpx2.ProxyError():
                hint = f"Check the network, HTTPS_PROXY and HF_ENDPOINT, or {self.offline_hint}"
                return DownloadError(f"no connection ({detail})", hint, MAX_CONNECTION_RETRIES)
        hint = "Run the command again, or raise HF_HUB_ETAG_TIMEOUT and HF_HUB_DOWNLOAD_TIMEOUT"
        return DownloadError(f"the transfer failed ({detail})", hint, MAX_RETRIES)

    def _convert_response(self, error: BaseException, response: Any) -> DownloadError:
        from huggingface_hub import constants, errors

        status = f"HTTP {response.status_code}"
        page = f"{constants.ENDPOINT}/{self.repo}"
        login = "run `hf auth login` or set HF_TOKEN"
        if isinstance(error, errors.GatedRepoError):
            hint = f"Accept its terms at {page}, then {login}"
            return DownloadError(f"the repository is gated ({status})", hint)
        if isinstance(error, errors.RepositoryNotFoundError):
            hint = f"Check the spelling of the hub id or path; for a private repository, {login}"
            return DownloadError(f"the repository does not exist or is private ({status})", hint)
        if isinstance(error, errors.RevisionNotFoundError):
            hint = f"Pass a branch, tag or commit from {page}, as {self.repo}@REVISION"
            return DownloadError(f"the revision does not exist ({status})", hint)
        if response.status_code == 404:
            hint = f"Find its current path at {page}, download it, and pass the local file or directory"
            return DownloadError(f"the repository has no such file ({status})", hint)
        if response.status_code == 401:
            return DownloadError(f"the access token is invalid ({status})", f"To replace it, {login}")
        if response.status_code in (408, 429) or response.status_code >= 500:
            kind = "the rate limit is exceeded" if response.status_code == 429 else "the server failed"
            delay = parse_retry_after(response.headers)
            hint = f"Run the command again {f'in {delay:.0f} s' if delay else 'later'}"
            if response.status_code == 429:
                hint += f"; for a higher limit, {login}"
            max_retries = MAX_RETRIES if delay <= MAX_RETRY_AFTER_SECONDS else 0
            return DownloadError(f"{kind} ({status})", hint, max_retries, delay)
        hint = f"Check what HF_TOKEN and any proxy or mirror permit, or {self.offline_hint}"
        return DownloadError(f"the server refused the request ({status})", hint)


def parse_retry_after(headers: Any) -> float:
    """Return the delay in seconds from `Retry-After` or the hub's `RateLimit` header, or 0."""
    from email.utils import parsedate_to_datetime

    from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

    value = headers.get("retry-after", "").strip()
    if value.isdecimal():
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        limit = parse_ratelimit_headers(headers)
        return float(limit.reset_in_seconds) if limit and limit.remaining == 0 else 0.0
