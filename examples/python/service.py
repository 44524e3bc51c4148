"""A help desk: a FastAPI application on SQLite, with an MCP endpoint at /mcp.

pip install fastapi uvicorn
export DESK_AGENT_TOKEN=$(openssl rand -hex 16) DESK_ADMIN_TOKEN=$(openssl rand -hex 16)
uvicorn --app-dir examples/python --factory service:from_environment &
ferrule call localhost:8000/mcp open_ticket title=Hello --token $DESK_AGENT_TOKEN
"""

import contextlib
import logging
import os
import sqlite3
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI
from pydantic import BaseModel, Field

from ferrule import Auth, Call, Context, Next, Principal, Server, ToolError

logger = logging.getLogger("desk")


class Ticket(BaseModel):
    id: int
    title: str
    opened_by: str
    closed: bool


class Desk:
    """The data. Each method opens its own connection, so any thread may call it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def create(self) -> None:
        columns = "id INTEGER PRIMARY KEY AUTOINCREMENT, title TEXT, opened_by TEXT, closed INTEGER DEFAULT 0"
        self._query(f"CREATE TABLE IF NOT EXISTS tickets ({columns})")

    def open(self, title: str, opened_by: str) -> Ticket:
        return self._query("INSERT INTO tickets (title, opened_by) VALUES (?, ?) RETURNING *", title, opened_by)[0]

    def find(self, id: int) -> Ticket | None:
        return next(iter(self._query("SELECT * FROM tickets WHERE id = ?", id)), None)

    def tickets(self, *, closed: bool) -> list[Ticket]:
        return self._query("SELECT * FROM tickets WHERE closed = ? ORDER BY id", closed)

    def close(self, id: int) -> Ticket | None:
        return next(iter(self._query("UPDATE tickets SET closed = 1 WHERE id = ? RETURNING *", id)), None)

    def delete(self, id: int) -> None:
        self._query("DELETE FROM tickets WHERE id = ?", id)

    def _query(self, statement: str, *values: object) -> list[Ticket]:
        with contextlib.closing(sqlite3.connect(self._path)) as database, database:
            database.row_factory = sqlite3.Row
            return [Ticket(**row) for row in database.execute(statement, values)]


TicketId = Annotated[int, Field(ge=1, le=2**53)]


def create_server(desk: Desk, auth: Auth) -> Server:
    server = Server("desk", version="1.0", instructions="Opens, finds and closes help-desk tickets.", auth=auth)

    @server.middleware
    async def audit(call: Call, next: Next) -> Any:
        started = time.perf_counter()
        try:
            return await next(call)
        finally:
            logger.info("%s used %r in %.3f s", caller(call.context), call.name, time.perf_counter() - started)

    @server.tool
    def open_ticket(title: Annotated[str, Field(min_length=1, max_length=200)], ctx: Context) -> Ticket:
        """Open a ticket in the caller's name."""
        return desk.open(title, caller(ctx))

    @server.tool(annotations={"read_only_hint": True})
    def list_tickets(closed: bool = False) -> list[Ticket]:
        """List the open tickets, or the closed ones."""
        return desk.tickets(closed=closed)

    @server.tool(annotations={"idempotent_hint": True})
    def close_ticket(id: TicketId) -> Ticket:
        """Close a ticket."""
        if (ticket := desk.close(id)) is None:
            raise ToolError(f"There is no ticket {id}")
        server.notify_resource_updated(f"ticket://{id}")
        return ticket

    @server.tool(scopes=["admin"], annotations={"destructive_hint": True})
    def purge_closed(ctx: Context) -> str:
        """Delete the closed tickets, once the user has confirmed it."""
        # Only the tickets that the user was asked about go, whatever is closed meanwhile.
        closed = desk.tickets(closed=True)
        if not closed or ctx.elicit(f"Delete the closed tickets ({len(closed)}) for good?").action != "accept":
            return "Nothing was deleted."
        for ticket in closed:
            desk.delete(ticket.id)
        return f"Tickets deleted: {len(closed)}."

    @server.resource("ticket://{id}")
    def ticket(id: TicketId) -> Ticket | None:
        """One ticket."""
        return desk.find(id)

    return server


def caller(ctx: Context) -> str:
    return ctx.principal.subject if ctx.principal else "local"


def create_app(database: Path, agent_token: str, admin_token: str) -> FastAPI:
    desk = Desk(database)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        desk.create()
        yield

    app = FastAPI(title="Desk", lifespan=lifespan)

    @app.get("/status")
    def status() -> dict[str, int]:
        return {"open_tickets": len(desk.tickets(closed=False))}

    auth = Auth(tokens={agent_token: Principal("agent"), admin_token: Principal("admin", ["admin"])})
    create_server(desk, auth).mount(app, "/mcp")
    return app


def from_environment() -> FastAPI:
    logging.basicConfig(level=logging.INFO)
    database = Path(os.environ.get("DESK_DATABASE", "desk.sqlite3"))
    return create_app(database, os.environ["DESK_AGENT_TOKEN"], os.environ["DESK_ADMIN_TOKEN"])
