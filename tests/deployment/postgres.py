"""A real PostgreSQL server that asks for a password."""

import os
import shutil
import subprocess
from contextlib import closing, contextmanager
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import polars as pl
import pytest

from tests.deployment.support import free_port

SECRET = "hunter2"
PASSWORD = f"{SECRET}@/ {SECRET}"
ESCAPED = quote(PASSWORD, safe="")


@contextmanager
def postgres_server():
    """Its port."""
    with restartable_postgres() as (port, _, _):
        yield port


@contextmanager
def restartable_postgres():
    """Its port, and the functions that start it and that stop it as a crash would."""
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
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        run("initdb", "-U", "hts", "--pwfile=password", "--auth=scram-sha-256", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        start = partial(run, "pg_ctl", "-o", options, "-l", "log", "start")
        stop = partial(run, "pg_ctl", "-m", "immediate", "stop")
        start()
        try:
            yield port, start, stop
        finally:
            if Path(folder, "data", "postmaster.pid").exists():
                stop()


def load(port, name, rows):
    """Makes a table of the rows, and gives the address from which to query it."""
    import psycopg2

    url = f"postgresql://hts:{ESCAPED}@127.0.0.1:{port}/postgres"
    kinds = {pl.String: "text", pl.Float64: "numeric", pl.Date: "date", pl.Datetime: "timestamptz"}
    columns = ", ".join(
        f"{column} {kinds[kind.base_type()]}" for column, kind in rows.schema.items()
    )
    with closing(psycopg2.connect(url)) as database, database, database.cursor() as cursor:
        cursor.execute(f"drop table if exists {name}; create table {name} ({columns})")
        cursor.copy_expert(f"copy {name} from stdin csv header", StringIO(rows.write_csv()))
    return url
