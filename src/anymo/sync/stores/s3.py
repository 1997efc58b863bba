"""A store in an S3 bucket that supports conditional writes."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl

from anymo.errors import ConflictError, InputError, MissingExtraError, OutageError, SyncError
from anymo.safety.known_keys import protect
from anymo.sync.format.heads import MAX_HEAD
from anymo.sync.stores.base import BLOBS, HEAD, Store, StoredHead, is_blob_name

try:
    from obstore import exceptions, store
except ImportError:
    raise MissingExtraError("s3") from None


_OPTIONS = {  # The library panics on an endpoint that is not a URL.
    "endpoint": r"(?a)https?://([a-zA-Z0-9][\w.-]*|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w./-]*)?",
    "region": r"(?a)[\w-]+",
}
_PROBE = "probe"  # An empty object. It stays, so that two machines can try it at the same time.
_NO_SUCH_ETAG = f'"{"0" * 32}"'


class S3Store(Store):
    """Keeps the head and each blob as an object under one prefix of a bucket."""

    def __init__(self, url: str) -> None:
        bucket, prefix, options = _parse_url(url)
        _check_environment()
        self.url = url
        self._bucket_name = bucket
        self._is_probed = False
        with self._as_outage():
            self._bucket = store.S3Store(
                bucket,
                prefix=prefix,
                client_options={"allow_http": True, "timeout": "120s"},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=30)},
                **options,
            )

    def head(self) -> StoredHead:
        """Read the head together with its ETag, which `commit` needs."""
        data, e_tag = self._read(HEAD, MAX_HEAD)
        return StoredHead(data=data, tag=e_tag)

    def get(self, name: str, limit: int) -> bytes | None:
        """Download a blob. A missing one gives None, and one over `limit` gives no bytes."""
        data, _ = self._read(f"{BLOBS}/{name}", limit)
        return data

    def require_safe_commits(self) -> None:
        """Try, once, a write that must fail under each of the two conditions that `commit` uses."""
        if self._is_probed:
            return
        with self._as_outage():
            was_new = self._put_if(_PROBE, b"", "create")
            creates_twice = was_new and self._put_if(_PROBE, b"", "create")
            takes_any_etag = self._put_if(_PROBE, b"", {"e_tag": _NO_SUCH_ETAG})
        if creates_twice or takes_any_etag:
            raise SyncError(
                f"The server of {self.url} ignores conditional writes, so two syncs at once would "
                "lose data. Nothing was uploaded. Upgrade the server, or sync to another store."
            )
        self._is_probed = True

    def commit(self, blobs: Mapping[str, bytes], head: bytes, replacing: StoredHead) -> None:
        """Upload the blobs in parallel, then write the head if its ETag has not changed."""

        def put(name: str) -> None:
            self._bucket.put(f"{BLOBS}/{name}", blobs[name], use_multipart=False)

        mode: Any = "create" if replacing.data is None else {"e_tag": replacing.tag}
        with self._as_outage(), ThreadPoolExecutor(8) as pool:
            list(pool.map(put, blobs))
            if not self._put_if(HEAD, head, mode):
                raise ConflictError("Another machine has synced meanwhile.")

    def names(self) -> set[str]:
        """List the blobs, leaving out any other object under their prefix."""
        with self._as_outage():
            objects = self._bucket.list(BLOBS).collect()
        names = (found["path"].removeprefix(f"{BLOBS}/") for found in objects)
        return {name for name in names if is_blob_name(name)}

    def delete(self, names: Collection[str]) -> None:
        """Remove the blobs' objects from the bucket."""
        with self._as_outage():
            self._bucket.delete([f"{BLOBS}/{name}" for name in names])

    def _put_if(self, path: str, data: bytes, mode: Any) -> bool:
        """Write an object under a condition, and return whether the server took it."""
        try:
            self._bucket.put(path, data, mode=mode)
        except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
            return False
        return True

    def _read(self, path: str, limit: int) -> tuple[bytes | None, str | None]:
        with self._as_outage():
            try:
                found = self._bucket.get(path)
            except (FileNotFoundError, exceptions.NotFoundError) as error:
                if _lacks_bucket(error):
                    raise
                return None, None
            e_tag = found.meta["e_tag"]
            if found.meta["size"] > limit:
                return b"", e_tag
            return bytes(found.bytes()), e_tag

    @contextmanager
    def _as_outage(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, OSError, ValueError) as error:
            cause = str(error).partition("\n\nDebug source")[0]
            message = re.search(r"<Message>(.*?)</Message>", cause)
            cause = message[1] if message else cause[:400]
            if _lacks_bucket(error):
                cause = f"there is no bucket {self._bucket_name}. Check its name, or create it."
            raise OutageError(f"Cannot use the store {self.url}: {cause}") from error


def _lacks_bucket(error: Exception) -> bool:
    """A missing bucket and a missing object are both a 404. Only the reply's code differs."""
    return "<Code>NoSuchBucket</Code>" in str(error)


def _parse_url(url: str) -> tuple[str, str | None, dict[str, Any]]:
    """Split an address into its bucket, its prefix and its options."""
    found = re.fullmatch(r"(?i)s3://([\w.-]+)(/[^?]*)?(?:\?(.*))?", url, re.ASCII)
    if found:
        bucket, path, query = found.groups(default="")
        options = dict(parse_qsl(query))
        if all(_is_valid_option(name, value) for name, value in options.items()):
            return bucket, path.strip("/") or None, options
    raise InputError(
        "An S3 store is s3://BUCKET/PREFIX, with ?endpoint=https://HOST and &region=NAME "
        "if needed. Credentials go in the environment."
    )


def _is_valid_option(name: str, value: str) -> bool:
    return name in _OPTIONS and re.fullmatch(_OPTIONS[name], value) is not None


def _check_environment() -> None:
    # Without credentials, the library would go and ask the cloud's metadata address.
    if not (os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY")):
        raise InputError("An S3 store needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    protect(os.environ["AWS_SECRET_ACCESS_KEY"])
    for name in ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        if name in os.environ and not _is_valid_option("endpoint", os.environ[name]):
            raise InputError(f"{name} must look like https://HOST.")
