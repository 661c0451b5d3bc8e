"""Given `PORT [PATH]`, exit 0 once the port accepts, or once PATH on it answers below 400."""

import signal
import socket
import sys
import time


def answers(port: int, path: str) -> bool:
    try:
        with socket.create_connection(("localhost", port), timeout=5) as connection:
            if not path:
                return True
            request = f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: close\r\n\r\n"
            connection.sendall(request.encode())
            return connection.makefile("rb").readline()[9:10] in (b"2", b"3")
    except OSError:
        return False


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a traceback would end up in the service's log
    pause = 0.01
    while not answers(int(sys.argv[1]), "".join(sys.argv[2:])):
        time.sleep(pause)
        pause = min(pause * 1.2, 0.1)
