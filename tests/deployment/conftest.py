"""A real PostgreSQL server that asks for a password."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import pytest

from tests.deployment.support import free_port

SECRET = "hunter2"
PASSWORD = f"{SECRET}@/ {SECRET}"
ESCAPED = quote(PASSWORD, safe="")


@pytest.fixture(scope="module")
def port():
    places = [*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]]
    initdb = shutil.which("initdb", path=os.pathsep.join(places))
    if not initdb:
        pytest.skip("PostgreSQL's server programs are not installed")
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    port = free_port()
    # Not under tmp_path, which no other user may enter.
    with TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True)

        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        run("initdb", "-U", "hts", "--pwfile=password", "--auth=scram-sha-256", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        run("pg_ctl", "-o", options, "-l", "log", "start")
        yield port
        run("pg_ctl", "-m", "immediate", "stop")
