"""A SOCKS5 proxy on loopback. Whatever it is asked for, it dials one port on loopback."""

import contextlib
import socket
import socketserver
import threading

_BY_NAME = 3


class SocksProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target, login=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.login = target, login
        self.asked = []  # (host, port)
        self.hangs_up = False
        self.address = f"127.0.0.1:{self.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        proxy, read = self.server, self.rfile.read
        read(read(2)[1])
        if proxy.hangs_up:
            return
        self.wfile.write(b"\5\2" if proxy.login else b"\5\0")
        if proxy.login:
            if not read(1):
                return
            is_known = (self._text(), self._text()) == proxy.login
            self.wfile.write(b"\1\0" if is_known else b"\1\1")
            if not is_known:
                return
        assert read(4)[3] == _BY_NAME
        proxy.asked.append((self._text(), int.from_bytes(read(2))))
        with socket.create_connection(("127.0.0.1", proxy.target)) as upstream:
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            threading.Thread(target=_copy, args=(upstream, self.request), daemon=True).start()
            _copy(self.request, upstream)

    def _text(self):
        return self.rfile.read(self.rfile.read(1)[0]).decode()


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
