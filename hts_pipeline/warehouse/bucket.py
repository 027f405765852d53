"""A place in an S3-compatible bucket, with the credentials in the AWS environment variables."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from obstore import exceptions
from obstore.store import S3Store

from hts_pipeline.errors import BucketError
from hts_pipeline.warehouse.lease import Lease
from hts_pipeline.warehouse.place import LEASE, Disk, Place, Stat

_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_SECRETS = (*_KEYS, "AWS_SESSION_TOKEN")
_ANSWER_SECONDS, _RETRY_SECONDS = 5, 20
_STALL_SECONDS, _TRANSFER_SECONDS = 20, 300
_REFUSED = (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError)


def options_from(environment: Mapping[str, str]) -> dict[str, str]:
    """Storage options for obstore, deltalake and Polars.

    Keys are required, since without them each library would search the network for some.
    """
    if unset := [name for name in _KEYS if not environment.get(name, "").strip()]:
        raise BucketError(f"tables_url needs {' and '.join(unset)} in the environment.")

    def first(*names: str) -> str:
        return next((value for n in names if (value := environment.get(n, "").strip())), "")

    if garbled := [name for name in _SECRETS if not re.fullmatch(r"[ -~]*", first(name))]:
        raise BucketError(f"{garbled[0]} has a line break or another character that no key has.")
    endpoint = first("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT").rstrip("/")
    if endpoint and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", endpoint, re.ASCII):
        raise BucketError("AWS_ENDPOINT_URL must be an address such as https://s3.example.com.")
    options = {
        **{name.lower(): first(name) for name in _SECRETS},
        "aws_region": first("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1",
        "aws_endpoint_url": endpoint,
        "aws_allow_http": "true" if endpoint.startswith("http:") else "",
    }
    return {name: value for name, value in options.items() if value}


class _Client:
    """What the places under one `tables_url` share."""

    def __init__(self, bucket: str, options: dict[str, str]) -> None:
        self.bucket, self.options = bucket, options
        self.transfer_store = self._store(
            _TRANSFER_SECONDS, retries=6, retry_seconds=_RETRY_SECONDS
        )
        self.probe_store = self._store(_ANSWER_SECONDS, retries=2, retry_seconds=_ANSWER_SECONDS)
        self.lease: Lease | None = None

    def _store(self, seconds: int, retries: int, retry_seconds: int) -> S3Store:
        config: Any = {k: v for k, v in self.options.items() if k != "aws_allow_http"}
        return S3Store(
            self.bucket,
            config=config,
            client_options={
                "allow_http": "aws_allow_http" in self.options,
                "timeout": timedelta(seconds=seconds),
                "read_timeout": timedelta(seconds=_STALL_SECONDS),
            },
            retry_config={
                "max_retries": retries,
                "retry_timeout": timedelta(seconds=retry_seconds),
            },
        )


@dataclass(frozen=True)
class Bucket(Place):
    """An object appears whole or not at all, and is durable once it is acknowledged."""

    client: _Client
    key: str

    @classmethod
    def at(cls, url: str) -> "Bucket":
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        place = cls(_Client(bucket, options_from(os.environ)), prefix)
        place.check_reachable()
        return place

    def __str__(self) -> str:
        return f"s3://{self.client.bucket}/{self.key}".rstrip("/")

    def __truediv__(self, name: str) -> "Bucket":
        return replace(self, key=f"{self.key}/{name}".lstrip("/"))

    @property
    def options(self) -> dict[str, str]:
        return self.client.options | {"retry_timeout": f"{_RETRY_SECONDS}s"}

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> "Bucket":
        return replace(self, key=self.key.rpartition("/")[0])

    def files(self) -> dict[str, Stat]:
        with self._request("list") as store:
            return {
                name: Stat(found["size"], found["last_modified"].timestamp())
                for found in store.list(self.key or None).collect()
                if (name := found["path"].removeprefix(self.key).lstrip("/"))
            }

    def names(self) -> list[str]:
        with self._request("list") as store:
            found = store.list_with_delimiter(self.key or None)
        keys = {*found["common_prefixes"], *(file["path"] for file in found["objects"])}
        return sorted(key.rpartition("/")[2] for key in keys - {self.key})

    def read(self) -> bytes | None:
        return found[0] if (found := self.read_with_etag()) else None

    def read_with_etag(self) -> tuple[bytes, str] | None:
        """The content and its ETag."""
        with self._request("read") as store:
            try:
                found = store.get(self.key)
            except (FileNotFoundError, exceptions.NotFoundError):
                return None
            tag = str(found.meta["e_tag"])
            return bytes(found.bytes()), tag

    def compare_and_swap(self, content: bytes, tag: str | None) -> str | None:
        """Write if the object has that ETag, or for None is absent, and give the new one."""
        with self._request("write") as store:
            try:
                return store.put(self.key, content, mode={"e_tag": tag} if tag else "create")[
                    "e_tag"
                ]
            except (exceptions.PreconditionError, exceptions.AlreadyExistsError):
                return None

    def write(self, content: bytes) -> None:
        self.confirm_lease()
        with self._request("write") as store:
            store.put(self.key, content)

    def delete(self) -> None:
        self.confirm_lease()
        with self._request("delete") as store:
            store.delete(self.key)

    def set_aside(self, to: Path) -> None:
        Disk(to).write(self.read() or b"")
        self.delete()

    def torn_files(self, sizes: Mapping[str, int]) -> list[str]:
        held = {name: stat.size for name, stat in self.files().items()} if sizes else {}
        return [name for name, size in sizes.items() if held.get(name) != size]

    def flush(self, names: Iterable[str]) -> None:
        """Nothing to do: an acknowledged object is durable."""

    def delete_partial_files(self) -> None:
        """Nothing to do: an unfinished upload leaves no object."""

    def check_reachable(self) -> None:
        with self._request("reach"):
            self.client.probe_store.list_with_delimiter(self.key or None)

    @contextmanager
    def leased(self, writer: str) -> Iterator[bool]:
        lease = Lease(self / LEASE, writer)
        with lease.held() as was_abandoned:
            self.client.lease = lease
            try:
                yield was_abandoned
            finally:
                self.client.lease = None

    def confirm_lease(self) -> None:
        assert self.client.lease, "a bucket is written only under its lease"
        self.client.lease.renew()

    def round_timestamp(self, seconds: float) -> float:
        return seconds // 1

    def without_secrets(self, message: str) -> str:
        """A server's answer can quote the request, with its key and token."""
        message = re.sub(r"(?s)<\?xml.*|<Error>.*", lambda body: _code(body[0]), message)
        for name in _SECRETS:
            if secret := self.client.options.get(name.lower()):
                message = re.sub(rf"(?<![\w/]){re.escape(secret)}(?![\w/])", "***", message)
        return message

    @contextmanager
    def _request(self, action: str) -> Iterator[S3Store]:
        try:
            yield self.client.transfer_store
        except (exceptions.BaseError, FileNotFoundError) as error:
            raise BucketError(f"Could not {action} {self}: {self._cause(error)}.") from None

    def _cause(self, error: Exception) -> str:
        text, server = str(error), self.client.options.get("aws_endpoint_url", "AWS")
        if (code := _code(text)) == "NoSuchBucket":
            return f"{server} has no such bucket. Create it, or change tables_url"
        if isinstance(error, _REFUSED) or "403 Forbidden" in text:
            return f"{server} refused ({code or 403}). Check {', '.join(_KEYS)} and their rights"
        if "redirect" in text.lower() or code == "AuthorizationHeaderMalformed":
            return "the bucket is in another region. Set AWS_REGION"
        if "error sending request" in text:
            return f"{server} does not answer"
        return " ".join(self.without_secrets(text.split("\n\nDebug source")[0]).split()).rstrip(".")


def _code(answer: str) -> str:
    return found[1] if (found := re.search(r"<Code>(\w+)</Code>", answer)) else ""
