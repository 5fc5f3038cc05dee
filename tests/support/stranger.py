"""A process that calls the ports of a test's own processes, as another account could.

It greets each as llama.cpp's client would. When its input closes, it prints what came of that.
"""

import contextlib
import json
import os
import select
import socket
import subprocess
import sys
import threading

import psutil

RPC_HELLO = bytes([14]) + (24).to_bytes(8, "little") + bytes(24)
_MOST_CALLS = 3  # to each port


@contextlib.contextmanager
def stranger(spared):
    """Yields a dict, which later holds the number of `ports` called and of bytes `received`."""
    command = [sys.executable, "-P", __file__, json.dumps([os.getpid(), list(spared)])]
    outcome = {}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield outcome
        outcome |= json.loads(process.communicate()[0])


def ports_open(pid=None):
    """On loopback, in that process and in all that it has started."""
    root, ports = psutil.Process(pid), set()
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            rows = [row for row in process.net_connections("tcp4") if row.status == "LISTEN"]
            ports |= {row.laddr.port for row in rows if row.laddr.ip == "127.0.0.1"}
    return ports


def _main(pid, spared):
    calls, waiting, received = {}, [], 0
    done = threading.Thread(target=os.read, args=(0, 1))
    done.start()
    print(flush=True)
    last_round = False
    while not last_round:
        last_round = not done.is_alive()
        for port in ports_open(pid) - set(spared):
            if calls.get(port, 0) < _MOST_CALLS:
                calls[port] = calls.get(port, 0) + 1
                with contextlib.suppress(OSError):
                    waiting.append(socket.create_connection(("127.0.0.1", port), 0.05))
                    waiting[-1].sendall(RPC_HELLO)
        done.join(0.005)
        for connection in select.select(waiting, [], [], 0.2 * last_round)[0] if waiting else ():
            with contextlib.suppress(OSError):
                received += len(connection.recv(1 << 16))
            waiting.remove(connection)
            connection.close()
    print(json.dumps({"ports": len(calls), "received": received}))


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
