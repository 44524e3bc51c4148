"""Redis as people rent it: a cluster, sentinels, a private certificate, and a user with few rights."""

import os
import subprocess

import pytest

from ferrule import Server
from support import blocks, eventually, older, open_session, post, process, program, text_of
from support.fleet import answering, plain_call, shares_state
from support.tasks import Redis, is_listening, reserved_port

SLOTS = 16384


def redis_in(workers, name, *options, **rest):
    (folder := workers.folder / name).mkdir()
    return workers.enter_context(Redis(folder, *options, **rest))


def add_the_manuals_user(redis, *further_rights):
    [rule] = [block for block in blocks("docs/replicas.md", "text") if block.startswith("ACL SETUSER")]
    assert redis.ask(*rule.split(), *further_rights) == "OK"


def assert_one_server(first, second):
    """Uses every command that the store has, and messages both short and long."""
    assert shares_state(first, second)
    id = first.start("ask")
    second.answer(id, name="Ada")
    assert text_of(second.end(id)) == "Ada"
    long = {"size": 100_000}
    assert (
        len(text_of(plain_call(second, "fill", long, **answering(plain_call(first, "fill", long), "Ada")))) == 100_000
    )
    session = open_session(first.url)
    assert post(second.url, None, session, "DELETE").status == 200
    assert post(first.url, older("ping"), session).status == 404


def test_a_cluster_holds_the_keys_on_all_its_nodes(workers):
    buses = [workers.enter_context(reserved_port()) for _ in range(3)]
    nodes = [redis_in(workers, str(bus), "--cluster-enabled", "yes", "--cluster-port", bus) for bus in buses]
    for index, (node, bus) in enumerate(zip(nodes, buses, strict=True)):
        node.ask("CLUSTER", "ADDSLOTSRANGE", str(SLOTS * index // 3), str(SLOTS * (index + 1) // 3 - 1))
        node.ask("CLUSTER", "SET-CONFIG-EPOCH", str(index + 1))
        add_the_manuals_user(node, "+cluster|slots", "+readonly")
        if index:
            nodes[0].ask("CLUSTER", "MEET", "127.0.0.1", str(node.port), str(bus))
    eventually(lambda: all("cluster_state:ok" in node.ask("CLUSTER", "INFO") for node in nodes))
    # Each replica listens on another node, and the first host of one is down.
    down = workers.enter_context(reserved_port())
    first = workers.start(store=f"redis+cluster://desk:PASSWORD@127.0.0.1:{down},127.0.0.1:{nodes[0].port}")
    second = workers.start(store=f"redis+cluster://desk:PASSWORD@127.0.0.1:{nodes[1].port}")
    assert_one_server(first, second)
    eventually(lambda: first.start("work", label="short") and all(node.ask("KEYS", "*task*") for node in nodes))

    mistaken = workers.start(store=next(node.url for node in nodes if not node.ask("KEYS", "*:secret")))
    mistaken.says("redis+cluster://")


def test_replicas_follow_the_sentinels_to_a_new_primary(workers):
    syncing = ["--repl-diskless-sync-delay", 0, "--masterauth", "secret"]
    primary = redis_in(workers, "primary", *syncing, password="secret")
    standby = redis_in(workers, "standby", *syncing, "--replicaof", "127.0.0.1", primary.port, password="secret")
    eventually(lambda: "state=online" in primary.ask("INFO", "replication"))
    for node in (primary, standby):
        add_the_manuals_user(node, "+role")
    port, config = workers.enter_context(reserved_port()), workers.folder / "sentinel.conf"
    config.write_text(
        f"bind 127.0.0.1\nport {port}\nrequirepass watchword\nsentinel monitor desk 127.0.0.1 {primary.port} 1\n"
        "sentinel auth-pass desk secret\nsentinel down-after-milliseconds desk 1000\n"
        "sentinel failover-timeout desk 2000\n"
    )
    workers.enter_context(process(program("redis-server"), config, "--sentinel", cwd=workers.folder))
    eventually(lambda: is_listening(port))
    store = f"redis+sentinel://desk:PASSWORD@127.0.0.1:{port}/desk/2?sentinel_password=watchword"
    first, second = (workers.start(store=store) for _ in range(2))
    assert_one_server(first, second)
    finished, running = first.end(first.start("work", label="short")), first.start("ask")
    eventually(lambda: standby.ask("-n", "2", "KEYS", f"*{running}"))

    primary.kill()
    eventually(lambda: "role:master" in standby.ask("INFO", "replication"))
    eventually(lambda: first.is_connected() and second.is_connected())
    assert second.get(finished["taskId"]) == finished
    second.answer(running, name="Ada")
    assert text_of(second.end(running)) == "Ada"


def test_a_private_certificate_and_one_of_the_client(workers):
    def certificate(name):
        path = workers.folder / name
        subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-addext", "basicConstraints=CA:FALSE"]
        files = ["-keyout", f"{path}.key", "-out", path]
        subprocess.run([program("openssl"), "req", "-x509", "-nodes", *kind, *subject, *files], check=True)
        return path

    own, client, port = certificate("own"), certificate("client"), workers.enter_context(reserved_port())
    tls = ["--tls-cert-file", own, "--tls-key-file", f"{own}.key", "--tls-ca-cert-file", client]
    redis_in(workers, "tls", "--tls-port", port, *tls)
    url = f"rediss://127.0.0.1:{port}?cert={client}&key={client}.key"
    trusting = workers.start(store=f"{url}&ca={own}")
    by_variable = workers.start(store=url, env=os.environ | {"SSL_CERT_FILE": str(own)})
    assert_one_server(trusting, by_variable)
    for store in [url, f"{url}&ca={client}"]:
        wary = workers.start(store=store)
        assert "error" in wary.call("work", {"label": "short"})
        wary.says("certificate")


def test_the_manuals_acl_is_enough(fleet):
    add_the_manuals_user(fleet.redis)
    store = f"redis://desk:PASSWORD@127.0.0.1:{fleet.redis.port}/1"
    assert_one_server(fleet.start(store=store), fleet.start(store=store))
    assert fleet.redis.ask("ACL", "LOG") == ""
    fleet.start(store=f"{store}?prefix=other").says("its ACL forbids")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis+sentinel://:tr0ub4dor@127.0.0.1:1", "lacks the name of the primary"),
        ("redis+sentinel://:tr0ub4dor/x@127.0.0.1:1/desk", "needs a URL like"),
        ("redis+cluster://:tr0ub4dor/x@127.0.0.1:1,127.0.0.1:2", "needs a URL like"),
        ("redis+cluster://:tr0ub4dor@127.0.0.1:1,", "needs a URL like"),
        ("redis://:tr0ub4dor@127.0.0.1:1?ca=ca.pem", "a parameter other than"),
        ("rediss://:tr0ub4dor@127.0.0.1:1?ca=missing.pem", "cannot read the file that ca names"),
        (f"rediss://:tr0ub4dor@127.0.0.1:1?cert={__file__}", "go together"),
    ],
)
def test_a_wrong_url_is_refused_with_its_cause(url, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        Server("desk", store=url)
    assert "tr0ub4dor" not in str(refusal.value)
