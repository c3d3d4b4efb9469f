"""Object store URLs, and their pyarrow file systems."""

import re
from typing import Any

from polars_f1.errors import InputError

# User information before the host, or a query string. Azure's container@account is not matched.
_SECRET_PATTERN = re.compile(
    r"(?<=://)(?:[^/\s]*:\S*@|(?<!abfs://)(?<!abfss://)[^/\s]*@)|\?[\w.-]+=\S*"
)


def is_url(path: str) -> bool:
    return "://" in path


def get_bucket_url(url: str) -> str:
    """The scheme and the bucket of `url`, as in `s3://bucket`."""
    return "/".join(url.split("/", 3)[:3])


def redact_secrets(text: str) -> str:
    return re.sub(r"\w+://\S+", lambda url: _SECRET_PATTERN.sub("***", url[0]), text)


def normalize_url(url: str) -> str:
    """Reject a `url` with credentials, so that no message, cache entry or page contains them."""
    if _SECRET_PATTERN.search(url):
        raise InputError(
            f"A source at {url.partition('://')[0]}:// contains credentials or a query string. "
            "Remove them from the URL, and set environment variables such as AWS_ACCESS_KEY_ID."
        )
    return re.sub("^s3[an]://", "s3://", url)  # s3a and s3n are Hadoop's schemes for S3.


def build_missing_extra_error(purpose: str, extra: str) -> InputError:
    return InputError(
        f"{purpose} needs the extra polars-f1[{extra}]. "
        f'In a clone of polars_f1, run: pip install ".[{extra}]"'
    )


def open_object_store(url: str) -> tuple[Any, str]:
    """pyarrow's file system for `url`, and the path in it."""
    scheme, _, path = url.partition("://")
    bucket, _, key = path.partition("/")
    store, root = _open_bucket(f"{scheme}://{bucket}")
    return store, f"{root.rstrip('/')}/{key}"


def _open_bucket(url: str) -> tuple[Any, str]:
    try:
        from pyarrow import ArrowInvalid, fs
    except ModuleNotFoundError as error:
        raise build_missing_extra_error("An object store", "cloud") from error
    try:
        store, root = fs.FileSystem.from_uri(url)
    except ArrowInvalid as error:
        raise InputError(f"{url} is not a supported object store URL: {error}") from error
    return store, root
