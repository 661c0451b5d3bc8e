"""A chat server that keeps its history in PostgreSQL. A POST to /SESSION streams an answer.

Usage: chat.py MODEL_URL DATABASE_URL. It prints its port.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

import psycopg

MODEL_URL, DATABASE_URL = sys.argv[1:]
TABLE = """CREATE TABLE IF NOT EXISTS turn (
    id serial, session text, prompt text, answer text, cancelled boolean)"""


def history(database, session):
    query = "SELECT prompt, answer FROM turn WHERE session = %s AND NOT cancelled ORDER BY id"
    for prompt, answer in database.execute(query, [session]):
        yield {"role": "user", "content": prompt}
        yield {"role": "assistant", "content": answer}


def ask(messages):
    body = json.dumps({"model": "mock", "stream": True, "messages": messages}).encode()
    headers = {"Content-Type": "application/json"}
    with urlopen(Request(f"{MODEL_URL}/v1/chat/completions", body, headers)) as stream:
        for line in stream:
            if line.startswith(b"data: {"):
                for choice in json.loads(line.removeprefix(b"data: "))["choices"]:
                    yield choice["delta"].get("content") or ""


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        session = self.path.lstrip("/")
        prompt = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.send_response(200)
        self.end_headers()
        answer, cancelled = "", False
        with psycopg.connect(DATABASE_URL) as database:
            messages = [*history(database, session), {"role": "user", "content": prompt}]
            try:
                for piece in ask(messages):
                    self.wfile.write(piece.encode())
                    answer += piece
            except ConnectionError:  # leaving the loop closes the model's stream too
                cancelled = True
            row = [session, prompt, answer, cancelled]
            database.execute("INSERT INTO turn VALUES (DEFAULT, %s, %s, %s, %s)", row)


if __name__ == "__main__":
    with psycopg.connect(DATABASE_URL) as connection:
        connection.execute(TABLE)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Chat)
    print(server.server_port, flush=True)
    server.serve_forever()
