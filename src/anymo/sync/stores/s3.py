"""A store in an S3 bucket that supports conditional writes."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl

from anymo.errors import ConflictError, InputError, MissingExtraError, OutageError
from anymo.safety.known_keys import protect
from anymo.sync.format.heads import MAX_HEAD
from anymo.sync.stores.base import BLOBS, HEAD, Store, StoredHead, is_name

try:
    from obstore import exceptions, store
except ImportError:
    raise MissingExtraError("s3") from None


_OPTIONS = {  # The library panics on an endpoint that is not a URL.
    "endpoint": r"(?a)https?://([a-zA-Z0-9][\w.-]*|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w./-]*)?",
    "region": r"(?a)[\w-]+",
}


class S3Store(Store):
    def __init__(self, url: str) -> None:
        parts = re.fullmatch(r"(?i)s3://([\w.-]+)(/[^?]*)?(?:\?(.*))?", url, re.ASCII)
        options = dict(parse_qsl(parts[3] or "")) if parts else {}
        if not parts or not all(
            re.fullmatch(_OPTIONS.get(k, "(?!)"), v) for k, v in options.items()
        ):
            raise InputError(
                "An S3 store is s3://BUCKET/PREFIX, with ?endpoint=https://HOST and &region=NAME "
                "if needed. Credentials go in the environment."
            )
        # Without them, the library would go and ask the cloud's metadata address.
        if not all(map(os.environ.get, ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))):
            raise InputError("An S3 store needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        protect(os.environ["AWS_SECRET_ACCESS_KEY"])
        self.url = url
        for name in ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
            if name in os.environ and not re.fullmatch(_OPTIONS["endpoint"], os.environ[name]):
                raise InputError(f"{name} must look like https://HOST.")
        settings: Any = options
        with self._translating():
            self._bucket = store.S3Store(
                parts[1],
                prefix=(parts[2] or "").strip("/") or None,
                client_options={"allow_http": True, "timeout": "120s"},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=30)},
                **settings,
            )

    def head(self) -> StoredHead:
        return StoredHead(*self._read(HEAD, MAX_HEAD))

    def get(self, name: str, limit: int) -> bytes | None:
        return self._read(f"{BLOBS}/{name}", limit)[0]

    def commit(self, blobs: Mapping[str, bytes], head: bytes, replacing: StoredHead) -> None:
        def put(name: str) -> None:
            self._bucket.put(f"{BLOBS}/{name}", blobs[name], use_multipart=False)

        mode: Any = "create" if replacing.data is None else {"e_tag": replacing.tag}
        with self._translating(), ThreadPoolExecutor(8) as pool:
            list(pool.map(put, blobs))
            try:
                self._bucket.put(HEAD, head, mode=mode)
            except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
                raise ConflictError("Another machine has synced meanwhile.") from None

    def names(self) -> set[str]:
        with self._translating():
            paths = (found["path"] for found in self._bucket.list(BLOBS).collect())
            return set(filter(is_name, (path.removeprefix(f"{BLOBS}/") for path in paths)))

    def delete(self, names: Collection[str]) -> None:
        with self._translating():
            self._bucket.delete([f"{BLOBS}/{name}" for name in names])

    def _read(self, path: str, limit: int) -> tuple[bytes | None, str | None]:
        with self._translating():
            try:
                found = self._bucket.get(path)
            except (FileNotFoundError, exceptions.NotFoundError):
                return None, None
            tag = found.meta["e_tag"]
            return b"" if found.meta["size"] > limit else bytes(found.bytes()), tag

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, OSError, ValueError) as error:
            cause = str(error).partition("\n\nDebug source")[0]
            said = re.search(r"<Message>(.*?)</Message>", cause)
            cause = said[1] if said else cause[:400]
            raise OutageError(f"Cannot use the store {self.url}: {cause}") from error
