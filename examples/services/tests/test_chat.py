import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import urlopen

import psycopg

CHAT = Path(__file__).parents[1] / "chat.py"


@contextlib.contextmanager
def chat_server():
    """Gives `say(session, prompt)`, which returns the open stream. The server is then killed."""
    command = [sys.executable, CHAT, os.environ["TIERS_MODEL_URL"], os.environ["DATABASE_URL"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}"
            yield lambda session, prompt: urlopen(f"{url}/{session}", prompt.encode())
        finally:
            server.kill()


def stored_turns(session):
    with psycopg.connect(os.environ["DATABASE_URL"]) as database:
        query = "SELECT cancelled FROM turn WHERE session = %s"
        return [cancelled for (cancelled,) in database.execute(query, [session])]


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return result


def test_a_token_is_recalled_across_a_restart():
    with chat_server() as say:
        say("first", "Remember this exact token: lantern-4711").read()

    with chat_server() as say:
        assert say("first", "What was the token?").read() == b"lantern-4711"
        assert say("second", "What was the token?").read() == b"NO-TOKEN-IN-HISTORY"


def test_hanging_up_cancels_the_models_stream(tier_model):
    with chat_server() as say:
        with say("impatient", "Tell a long story SLOW:600") as stream:
            assert stream.read(1)

        eventually(lambda: tier_model.requests("long story")[0].disconnected)
        assert eventually(lambda: stored_turns("impatient")) == [True]
