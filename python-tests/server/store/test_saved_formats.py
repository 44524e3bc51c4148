"""What earlier versions stored still opens. The files in saved/ are never made again."""

import json
from pathlib import Path

from support import eventually, older, post, text_of
from support.fleet import plain_call

SAVED = Path(__file__).with_name("saved")


def assert_opens(replica, saved):
    assert [replica.get(task["taskId"]) for task in saved["ended"]] == saved["ended"]
    assert "ended with the replica" in replica.end(saved["unfinished"])["statusMessage"]
    assert text_of(plain_call(replica, "remember", requestState=saved["requestState"])) == "remembered"

    session = saved["session"]
    chatter = post(replica.url, older("tools/call", name="chatter"), session)
    assert chatter.event()["params"]["data"] == "alarm"
    assert chatter.event()["result"]["structuredContent"] == {"name": "test", "version": "1"}
    stream = post(replica.url, None, session, "GET")
    eventually(lambda: stream.event().get("params") == {"uri": "note://a"})
    assert post(replica.url, None, session, "DELETE").status == 200


def test_redis_format_1(fleet):
    saved = json.loads((SAVED / "redis-1.json").read_text("utf-8"))
    for key, value in saved["keys"].items():
        fleet.redis.ask("SET", key, value)
    assert_opens(fleet.start(), saved)
    assert post(fleet.start().url, older("ping"), saved["session"]).status == 404
