"""The help desk's tests: pip install fastapi httpx2 pytest && pytest examples/python/service_test.py"""

import logging

import pytest
from fastapi.testclient import TestClient
from service import create_app

AGENT, ADMIN = "the-agents-token-for-tests", "the-admins-token-for-tests"
VERSION = "2026-07-28"


@pytest.fixture
def app(tmp_path):
    return create_app(tmp_path / "desk.sqlite3", AGENT, ADMIN)


@pytest.fixture
def client(app):
    with TestClient(app) as client:
        yield client


def send(client, token, method, **params):
    headers = {"authorization": f"Bearer {token}", "mcp-protocol-version": VERSION, "mcp-method": method}
    if name := params.get("name") or params.get("uri"):
        headers["mcp-name"] = name
    params["_meta"] = {
        "io.modelcontextprotocol/protocolVersion": VERSION,
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
    }
    return client.post("/mcp", headers=headers, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def use(client, tool, token=AGENT, **arguments):
    return send(client, token, "tools/call", name=tool, arguments=arguments).json()["result"]


def test_a_ticket_is_opened_in_the_callers_name_and_audited(client, caplog):
    with caplog.at_level(logging.INFO, "desk"):
        ticket = use(client, "open_ticket", title="No coffee")["structuredContent"]
    assert ticket == {"id": 1, "title": "No coffee", "opened_by": "agent", "closed": False}
    assert "agent used 'open_ticket'" in caplog.text
    assert client.get("/status").json() == {"open_tickets": 1}
    assert (
        "No coffee" in send(client, AGENT, "resources/read", uri="ticket://1").json()["result"]["contents"][0]["text"]
    )


def test_a_missing_ticket_is_named(client):
    assert use(client, "close_ticket", id=7)["content"][0]["text"] == "There is no ticket 7"
    assert send(client, AGENT, "resources/read", uri="ticket://7").json()["error"]["data"] == {"uri": "ticket://7"}


def test_strangers_are_refused_and_only_an_admin_may_purge(client):
    assert send(client, "a-guess", "tools/list").status_code == 401
    assert "purge_closed" not in send(client, AGENT, "tools/list").text
    assert send(client, AGENT, "tools/call", name="purge_closed").status_code == 403


@pytest.mark.parametrize(("action", "left"), [("accept", [2]), ("decline", [1, 2])])
def test_purging_deletes_only_what_the_user_confirmed(client, action, left):
    for title in ("No coffee", "No tea"):
        use(client, "open_ticket", title=title)
    use(client, "close_ticket", id=1)
    asked = use(client, "purge_closed", ADMIN)
    [(name, question)] = asked["inputRequests"].items()
    assert question["params"]["message"] == "Delete the closed tickets (1) for good?"
    use(client, "close_ticket", id=2)
    answer = {"inputResponses": {name: {"action": action}}, "requestState": asked["requestState"]}
    send(client, ADMIN, "tools/call", name="purge_closed", **answer)
    assert [ticket["id"] for ticket in use(client, "list_tickets", closed=True)["structuredContent"]["result"]] == left


def test_tickets_outlast_a_restart(app):
    with TestClient(app) as client:
        use(client, "open_ticket", title="No coffee")
    with TestClient(app) as client:
        assert use(client, "close_ticket", id=1)["structuredContent"]["closed"] is True
