"""In the grace of a stop, clients can still answer questions and fetch results."""

import pytest

from support import EVERYTHING, PATIENCE, Pipe, call, eventually, older, open_session, post, process, script, text_of
from support.fleet import answering, plain_call
from support.tasks import accept

STDIO = """
from ferrule import Context, Server

server = Server("desk")
server.register_tool(lambda: "", name="nothing")

@server.tool
async def ask(ctx: Context):
    return (await ctx.elicit("Who?", {"type": "object", "properties": {"name": {"type": "string"}}})).data["name"]

server.run()
"""


def begin_to_stop(replica):
    replica.child.terminate()
    eventually(lambda: "stopping" in str(plain_call(replica, "process_id").get("error")))


@pytest.mark.parametrize("store", [None, "memory"])
def test_paused_calls_of_both_eras_are_answered_and_a_result_is_fetched(workers, store):
    replica = workers.start(store=store)
    twice = {"times": 2}
    paused, session = plain_call(replica, "ask", twice), open_session(replica.url)
    asking = post(replica.url, older("tools/call", name="fill", arguments={"size": 3}), session)
    question, task = asking.event(), replica.start("ask")
    replica.questions(task)
    begin_to_stop(replica)

    paused = plain_call(replica, "ask", twice, **answering(paused, "Ada"))
    assert text_of(plain_call(replica, "ask", twice, **answering(paused, "Lin"))) == "Ada Lin"
    post(replica.url, {"jsonrpc": "2.0", "id": question["id"], "result": accept(name="Ada")}, session).body()
    assert text_of(asking.event()) == "xxx"
    replica.answer(task, name="Bo")
    workers.notes("finished Bo")
    assert text_of(replica.end(task)) == "Bo"
    assert replica.child.wait(PATIENCE) == 0


def test_an_answer_reaches_a_stopping_replica_through_another(replicas):
    holder, other = replicas.pair()
    paused, (stream, _) = plain_call(holder, "ask"), holder.listen(toolsListChanged=True)
    holder.child.terminate()
    assert "result" in stream.event()
    assert text_of(plain_call(other, "ask", **answering(paused, "Ada"))) == "Ada"
    assert holder.child.wait(PATIENCE) == 0


def test_a_question_on_stdio_is_answered_after_the_signal(tmp_path):
    with process(*script(tmp_path, STDIO)) as child:
        pipe = Pipe(child.stdin, child.stdout)
        paused = pipe.ask(call("ask", capabilities=EVERYTHING))
        child.terminate()
        while "error" not in pipe.ask(call("nothing")):
            pass
        assert text_of(pipe.ask(call("ask", capabilities=EVERYTHING, **answering(paused, "Ada")))) == "Ada"
        assert child.wait(PATIENCE) == 0
