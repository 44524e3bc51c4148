"""Mixed calls with random cancellations and disconnects. `make soak` makes a million of them.

Each call that is not cancelled gets exactly one reply, which carries its own text, and memory stays flat.
"""

import asyncio
import json
import random
from urllib.parse import urlsplit

from mistreat import MB, http_bytes, needs_proc, over_http, over_stdio, scaled

from support import PATIENCE, call, encoded, notification, request

pytestmark = needs_proc

WAVES = 5
CALLS_A_WAVE = scaled(1000, 100_000)
CALLERS = 50
ABANDONED = 0.05


def any_call(chance, id, text):
    """A request whose reply, result or error, must hold `text`."""
    pause = chance.choice([0, 0, 0, 0.001])
    return chance.choice(
        [
            lambda: call("echo", {"text": text, "pause": pause}, id=id),
            lambda: call("echo_async", {"text": text, "pause": pause}, id=id),
            lambda: call("add", {"a": text, "b": 1}, id=id),
            lambda: call(text, id=id),
            lambda: request("resources/read", id=id, uri=f"note://{text}"),
        ]
    )()


def in_waves(target, wave):
    sizes = []
    for number in range(WAVES):
        wave(number)
        sizes.append(target.memory())
    assert sizes[-1] - sizes[0] < 10 * MB, sizes
    assert target.serves()


def test_on_stdio():
    chance, cancelled = random.Random(1), set()

    def wave(number):
        due = set()
        for serial in range(CALLS_A_WAVE):
            id = f"call-{number}-{serial}-"
            lines = [any_call(chance, id, f"text-{id}")]
            due.add(id)
            if chance.random() < ABANDONED:
                victim = chance.choice(sorted(due))
                due.remove(victim)
                cancelled.add(victim)
                lines.append(notification("notifications/cancelled", requestId=victim))
            target.send(b"\n".join(map(encoded, lines)))
            while len(due) > (CALLERS if serial + 1 < CALLS_A_WAVE else 0):
                reply = target.receive()
                assert f"text-{reply['id']}" in json.dumps(reply)
                # A cancellation may come too late. A second reply is in neither set.
                (due if reply["id"] in due else cancelled).remove(reply["id"])

    with over_stdio() as target:
        in_waves(target, wave)


def test_over_http():
    async def caller(name):
        chance, writer = random.Random(name), None
        for serial in range(CALLS_A_WAVE // CALLERS):
            if writer is None:
                reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(target.url).port)
            # All callers use the same ids, so only the text tells whose a reply is.
            text = f"text-{name}-{serial}-"
            message = http_bytes(any_call(chance, serial, text))
            if chance.random() < ABANDONED:
                writer.write(message[: chance.choice([None, None, chance.randrange(len(message))])])
                await asyncio.sleep(chance.random() / 500)
                writer = writer.transport.abort()
                continue
            writer.write(message)
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), PATIENCE)
            body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            assert json.loads(body)["id"] == serial and text.encode() in body
        if writer is not None:
            writer.close()

    async def wave(number):
        await asyncio.gather(*(caller(f"{number}-{index}") for index in range(CALLERS)))

    with over_http() as target:
        in_waves(target, lambda number: asyncio.run(wave(number)))
