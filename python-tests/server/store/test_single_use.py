"""A `requestState` completes its call once."""

from concurrent.futures import ThreadPoolExecutor

from support import EVERYTHING, begin, call, text_of
from support.fleet import plain_call
from support.tasks import accept


def confirming(asked):
    return {"requestState": asked["result"]["requestState"], "inputResponses": {"who": accept(name="Ada")}}


def is_refused(reply):
    return reply["error"]["code"] == -32602 and "has been used" in reply["error"]["message"]


def test_of_many_copies_of_a_confirmation_one_pays(replicas):
    pair = replicas.pair()
    confirmation = confirming(plain_call(pair[0], "pay"))
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda replica: plain_call(replica, "pay", **confirmation), pair * 4))
    assert [text_of(reply) for reply in replies if "result" in reply or not is_refused(reply)] == ["paying"]
    assert is_refused(plain_call(replicas.start(), "pay", **confirmation))
    assert replicas.journal() == ["started paying", "finished paying"]


def test_it_holds_in_memory_too(workers):
    replica = workers.start(store="memory")
    confirmation = confirming(plain_call(replica, "pay"))
    assert text_of(plain_call(replica, "pay", **confirmation)) == "paying"
    assert is_refused(plain_call(replica, "pay", **confirmation))


def test_a_call_whose_process_was_killed_is_not_run_again(replicas):
    doomed, other = replicas.pair()
    arguments = {"gate": str(replicas.gate)}
    confirmation = confirming(plain_call(other, "pay", arguments))
    replicas.callback(begin(doomed.url, call("pay", arguments, capabilities=EVERYTHING, **confirmation)).close)
    replicas.notes("started paying")
    doomed.kill()
    assert is_refused(plain_call(other, "pay", arguments, **confirmation))


def test_a_round_that_only_asks_again_does_not_use_the_state_up(replicas):
    first, second = replicas.pair()
    asked = plain_call(first, "pay")
    for replica in (first, second):
        again = plain_call(replica, "pay", requestState=asked["result"]["requestState"])
        assert again["result"]["resultType"] == "input_required"
    assert text_of(plain_call(first, "pay", **confirming(asked))) == "paying"
