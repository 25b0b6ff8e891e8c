"""Every fault that can be done to a `LinkedCluster`. Each is a context manager, which is mended as it ends."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import psutil
import redis

# Writes below this offset still succeed, so a transaction can be cut off in the middle.
_FILE_BYTES_MAX = 128 << 10
_SLOW_S = 0.15


class Fault(NamedTuple):
    kind: str
    victim: str  # no two faults have the same one at once
    harm: Callable
    restarted: object = None  # the process that mending launches, which may be ready only when all faults are over


def kinds(cluster):
    """For each kind of fault, its choice of victims."""
    members = [(f"etcd-{number}", member) for number, member in enumerate(cluster.etcd.members, 1)]
    redises = [(f"the Redis of {node.name}", node.redis) for node in cluster.nodes]
    groups = {"a Redis": redises, "an etcd member": members}
    groups |= {f"a {some[0].role}": _named(some) for some in (cluster.nodes, cluster.routers, cluster.coordinators)}
    found = {}

    def add(kind, victims, harm, restarts=False):
        found[kind] = [
            Fault(kind, name, partial(harm, victim), victim if restarts else None) for name, victim in victims
        ]

    for group, victims in groups.items():
        add(f"kill -9 {group}", victims, _killed, restarts=True)
        add(f"SIGSTOP {group}", victims, _frozen)
    add("lose a node's host", groups["a node"], partial(_killed, how="lose_host"), restarts=True)
    add("flush a Redis", redises, _flushed)
    add("fill a Redis", redises, _full)
    # Links of nodes matter most, so they are drawn twice as often.
    roles = [*cluster.roles, *cluster.nodes]
    for far in roles[0].links:
        for verb in ("cut", "silence", "slow"):
            add(f"{verb} a link with {far}", [(role.name, role.links[far]) for role in roles], partial(_link, verb))
    if cluster.ring:
        _add_one_way(add, cluster)
        _add_ring(add, cluster)
    elif cluster.cassandra:
        add("SIGSTOP Cassandra", [("the store", cluster.cassandra)], _frozen)
    else:
        add("fill the disk", [("the store", cluster.roles)], _disk_full)
    return found


def _add_one_way(add, cluster):
    """The called role still reaches its caller, and both reach everyone else."""
    for roles in (("router", "node"), ("node", "node"), ("coordinator", "node"), ("router", "coordinator")):
        links = [
            (f"{caller.name} to {called.name}", [link])
            for (caller, called), link in cluster.between.items()
            if (caller.role, called.role) == roles
        ]
        for verb in ("cut", "silence", "hold the replies to"):
            add(f"{verb} a {roles[0]}'s calls to a {roles[1]}", links, partial(_link, verb))
    links = [(f"routers to {n.name}", [cluster.between[r, n] for r in cluster.routers]) for n in cluster.nodes]
    add("silence every router's calls to a node", links, partial(_link, "silence"))


def _add_ring(add, cluster):
    ring, silence = cluster.ring, partial(_link, "silence")

    def silencing(kind, links_of):
        add(kind, [(node.name, links_of(node)) for node in ring.nodes], silence)

    def clients_of(node):
        return [node.clients, *map(node.clients.link_from, cluster.roles)]

    pairs = [(f"{r.name} to {n.name}", [n.clients.link_from(r)]) for r in cluster.nodes for n in ring.nodes]
    add("silence a node's link with one Cassandra node", pairs, silence)
    silencing("cut a Cassandra node off from everyone", lambda node: clients_of(node) + ring.links_of(node))
    silencing("cut a Cassandra node off from its peers", ring.links_of)
    silencing(
        "silence what a Cassandra node's peers send it",
        lambda node: [link for (_, listener), link in ring.links.items() if listener is node],
    )
    add("SIGSTOP a Cassandra node", _named(ring.nodes), _frozen)
    add("kill -9 a Cassandra node", _named(ring.nodes), _killed)


def _named(roles):
    return [(role.name, role) for role in roles]


@contextlib.contextmanager
def _killed(process, how="kill"):
    getattr(process, how)()
    yield
    output = process.log.read_text()
    assert "Traceback" not in output, output
    with process.log.with_suffix(".earlier").open("a") as earlier:  # A start empties the log.
        earlier.write(output)
    process.launch()


@contextlib.contextmanager
def _frozen(process):
    process.freeze()
    try:
        yield
    finally:
        process.thaw()


@contextlib.contextmanager
def _flushed(server):
    with redis.from_url(server.url) as connection:
        connection.flushall()
    yield


@contextlib.contextmanager
def _full(server):
    with redis.from_url(server.url) as connection:
        connection.config_set("maxmemory", 1)
        yield
        connection.config_set("maxmemory", 0)


@contextlib.contextmanager
def _link(verb, proxies):
    for proxy in proxies:
        {
            "cut": proxy.refuse,
            "silence": proxy.hold,
            "hold the replies to": partial(proxy.hold, requests=False),
            "slow": partial(proxy.slow, _SLOW_S),
        }[verb]()
    yield
    for proxy in proxies:
        proxy.restore()


@contextlib.contextmanager
def _disk_full(roles):
    """By a limit on the size of files, since a small file system would need root. Linux only."""
    processes = [psutil.Process(role.pid) for role in roles if role.running]
    limits = psutil.Process().rlimit(psutil.RLIMIT_FSIZE)
    for process in processes:
        process.rlimit(psutil.RLIMIT_FSIZE, (_FILE_BYTES_MAX, limits[1]))
    yield
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.rlimit(psutil.RLIMIT_FSIZE, limits)
