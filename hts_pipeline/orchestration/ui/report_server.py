"""Serves the report and nothing else of the home: a web page may not link to a local file."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route


@contextmanager
def serving_report(file: Path, listener: socket.socket) -> Iterator[None]:
    def report(_: Request) -> Response:
        try:
            # Read whole, since a run may replace the file at any moment.
            return HTMLResponse(file.read_bytes(), headers={"Cache-Control": "no-store"})
        except FileNotFoundError:
            return PlainTextResponse("There is no report yet. The next run writes it.", 404)

    app = Starlette(routes=[Route("/", report)])
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))
    thread = Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
