"""A loopback TCP proxy that can refuse connections or stop answering."""

import selectors
import socket
import threading
from contextlib import suppress

from .servers import free_port


class Proxy:
    def __init__(self, settings):
        self.point_at(settings)
        self._listener = socket.create_server(("127.0.0.1", free_port()))
        self.settings = settings | {"HOST": "127.0.0.1", "PORT": self._listener.getsockname()[1]}
        self.mode = "open"  # Or "refusing", "silent", or "deaf": silent once a query is sent.
        self._peers = {}
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._run, daemon=True)

    def point_at(self, settings):
        """New connections go to this server, as after a failover."""
        self._target = (settings["HOST"] or "127.0.0.1", int(settings["PORT"] or 5432))

    @property
    def connections(self):
        return len(self._peers) // 2

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exc_info):
        self.mode = None
        self._thread.join()
        for end in (*self._peers, self._listener, self._selector):
            end.close()

    def _run(self):
        while self.mode:
            for key, _ in self._selector.select(0.05):
                if key.fileobj is self._listener:
                    self._accept()
                elif key.fileobj in self._peers:
                    self._relay(key.fileobj)

    def _accept(self):
        client, _ = self._listener.accept()
        with suppress(OSError):
            if self.mode != "refusing":
                server = socket.create_connection(self._target)
                self._peers |= {client: server, server: client}
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._selector.register(end, selectors.EVENT_READ)
                return
        client.close()

    def _relay(self, source):
        with suppress(OSError):
            if data := source.recv(65536):
                if self.mode != "silent" and not (self.mode == "deaf" and b"SELECT" in data):
                    self._peers[source].sendall(data)
                return
        for end in (self._peers[source], source):
            del self._peers[end]
            self._selector.unregister(end)
            end.close()
