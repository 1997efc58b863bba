"""A store in an S3 bucket that supports conditional writes."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from anymo.errors import ConflictError, InputError, MissingExtraError, OutageError
from anymo.safety.known_keys import protect
from anymo.sync.heads import MAX_HEAD
from anymo.sync.stores.base import BLOBS, HEAD, Store, StoredHead

try:
    from obstore import exceptions, store
except ImportError:
    raise MissingExtraError("s3") from None


class S3Store(Store):
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query))
        if not re.fullmatch(r"[\w.-]+", parts.netloc) or options.keys() - {"endpoint", "region"}:
            raise InputError(
                "An S3 store is s3://BUCKET/PREFIX, with ?endpoint=URL and &region=NAME if needed. "
                "Credentials go in the environment."
            )
        # Without them, the library would go and ask the cloud's metadata address.
        if not all(map(os.environ.get, ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))):
            raise InputError("An S3 store needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        protect(os.environ["AWS_SECRET_ACCESS_KEY"])
        self.url = url
        settings: Any = options
        with self._translating():
            self._bucket = store.S3Store(
                parts.netloc,
                prefix=parts.path.strip("/") or None,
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
            cause = str(error).partition("\n\nDebug source")[0][:400]
            raise OutageError(f"Cannot use the store {self.url}: {cause}") from error
