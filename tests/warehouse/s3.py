"""A real S3-compatible server on loopback, which checks signatures: SeaweedFS."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.deployment.support import eventually

BUCKET, KEY, SECRET = "forecasts", "AKIAHUNTER2KEY", "hunter2/hunter2+secret"
# `.ci/run` installs it there.
_PLACES = [str(Path(sys.prefix, "seaweedfs", "bin")), os.environ["PATH"]]
WEED = shutil.which("weed", path=os.pathsep.join(_PLACES))
NO_WEED = "SeaweedFS's `weed` is not on PATH. It is in conda-forge's package seaweedfs."


def environment(port):
    """With keys, a region and an endpoint all named, no client looks for any elsewhere."""
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": "",
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def client(variables, prefix=None):
    """For looking at the bucket, and harming it, without the product."""
    return S3Store(
        BUCKET,
        prefix=prefix,
        access_key_id=KEY,
        secret_access_key=SECRET,
        region=variables["AWS_REGION"],
        config={"aws_endpoint_url_s3": variables["AWS_ENDPOINT_URL_S3"]},
        endpoint=variables["AWS_ENDPOINT_URL"],
        client_options={"allow_http": True},
        retry_config={"max_retries": 0},
    )


@contextmanager
def s3_server():
    """The environment variables that reach it. It has one empty bucket."""
    parts = ("master", "volume", "filer", "s3")
    with ExitStack() as held:
        ports = {
            f"{part}.port{kind}": held.enter_context(
                socket.create_server(("127.0.0.1", 0))
            ).getsockname()[1]
            for part in parts
            for kind in ("", ".grpc")
        }
    with TemporaryDirectory() as folder:
        keys = [{"accessKey": KEY, "secretKey": SECRET}]
        user = {"name": "hts", "credentials": keys, "actions": ["Read", "Write", "List"]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        options = ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": folder,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1000,
            "volume.max": 30,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": f"{folder}/filer.sock",
            "s3": "true",
            "s3.config": f"{folder}/s3.json",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [WEED, "server", *(f"-{name}={value}" for name, value in options.items())]
        variables, log = environment(ports["s3.port"]), Path(folder, "log")

        def is_ready():
            assert server.poll() is None, log.read_text()[-2000:]
            with suppress(httpx.HTTPError, BaseError, OSError):
                filer = f"http://127.0.0.1:{ports['filer.port']}"
                httpx.post(f"{filer}/buckets/{BUCKET}/", trust_env=False)
                client(variables).put("ready", b"1")
                client(variables).delete("ready")
                return True

        with (
            log.open("w") as output,
            subprocess.Popen(
                command,
                cwd=folder,
                env={"HOME": folder, "AWS_EC2_METADATA_DISABLED": "true"},
                stdout=output,
                stderr=output,
            ) as server,
        ):
            try:
                eventually(is_ready, 120)
                yield variables
            finally:
                server.kill()
