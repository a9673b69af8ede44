"""Sends every rendezvous to this machine, and tells the wrapper when a rank waits for others."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from offramp.hooks.imports import when_imported
from offramp.hooks.patches import around
from offramp.hooks.session import Session

LOOPBACK = "127.0.0.1"


@contextmanager
def waiting(session: Session, what: str) -> Iterator[None]:
    """The count of a `wait` event is how many such waits are under way."""
    cell = session.record("wait", what)
    waits = session.cell("waits")
    waits.count += 1
    if waits.count == 1:
        open(os.path.join(session.folder, "offramp-waited"), "w").close()
    try:
        yield
    finally:
        cell.count -= 1


def enforce(session: Session) -> None:
    def redirect(host: str) -> str:
        if host not in (LOOPBACK, "localhost"):
            session.record("address", host)
        return LOOPBACK

    def watch_groups(dist: Any) -> None:
        if not dist.is_available():
            return
        c10d = dist.distributed_c10d

        @around(dist.TCPStore, "__init__")
        def _(create: Any, self: Any, *args: Any, **kwargs: Any) -> None:
            names = (
                "host_name port world_size is_master timeout wait_for_workers multi_tenant master_listen_fd use_libuv"
            )
            options = dict(zip(names.split(), args), **kwargs)
            options["host_name"] = redirect(options["host_name"])
            if options.get("is_master") and options.get("master_listen_fd") is None:
                options.update(_listener(options["port"]))
                if sys.modules["torch"].__version__ < "2.9":
                    options["use_libuv"] = False  # which cannot take a socket yet
            with waiting(session, "the rendezvous"):
                create(self, **options)

        @around(c10d, "rendezvous")
        def _(meet: Any, url: str, rank: int = -1, world_size: int = -1, **kwargs: Any) -> Any:
            size = world_size if world_size >= 0 else os.environ.get("WORLD_SIZE", "0")
            session.write("rank", str(rank if rank >= 0 else os.environ.get("RANK", "0")), str(size))
            return meet(url, rank, world_size, **kwargs)

        @around(c10d, "_new_process_group_helper")
        def _(create: Any, *args: Any, **kwargs: Any) -> Any:
            if not dist.is_initialized() and len(args) > 1:  # with a store of the script's own, there was no rendezvous
                session.write("rank", str(args[1]), str(args[0]))
            os.environ.update(GLOO_SOCKET_IFNAME="lo", TP_SOCKET_IFNAME="lo")
            with waiting(session, "a new process group"):
                return create(*args, **kwargs)

        @around(dist.Work, "wait")
        def _(wait: Any, *args: Any, **kwargs: Any) -> Any:
            with waiting(session, "a collective or a transfer"):
                return wait(*args, **kwargs)

    def watch_endpoints(utils: Any) -> None:
        @around(utils, "parse_rendezvous_endpoint")
        def _(parse: Any, *args: Any, **kwargs: Any) -> tuple[str, int]:
            host, port = parse(*args, **kwargs)
            return redirect(host), port

    def watch_agents(api: Any) -> None:
        @around(api.SimpleElasticAgent, "_rendezvous")
        def _(meet: Any, *args: Any) -> Any:
            with waiting(session, "the other nodes"):
                return meet(*args)

    when_imported("torch.distributed", watch_groups)
    when_imported("torch.distributed.elastic.rendezvous.utils", watch_endpoints)
    when_imported("torch.distributed.elastic.agent.server.api", watch_agents)


def _listener(port: int) -> dict[str, int]:
    """A store listens on every interface unless it is handed a socket."""
    import socket

    try:
        server = socket.create_server((LOOPBACK, port), backlog=socket.SOMAXCONN)
    except OSError:
        return {}  # The port is taken. torch shares its own server, or reports the clash.
    return {"port": server.getsockname()[1], "master_listen_fd": server.detach()}
