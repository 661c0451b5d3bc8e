import base64
import html
import json
import random
import re
import shlex
import string
import subprocess
import sys
import textwrap
from urllib.parse import quote, quote_plus, unquote, unquote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nox_tiers.system.masking import Masker
from nox_tiers.system.secret_patterns import Patterns, plain_finder

SECRET = 's3cr3t/+ &<é>"-value'


@pytest.mark.parametrize(
    "spelling",
    [
        SECRET,
        quote(SECRET, safe=""),
        quote_plus(SECRET),
        html.escape(SECRET),
        json.dumps(SECRET)[1:-1],
    ],
)
def test_each_spelling_is_masked(spelling):
    assert Masker({"K": SECRET}).text(f"<{spelling}>") == "<***>"


@pytest.mark.parametrize("user", ["", "a", "ab", "x-access-token"])
@pytest.mark.parametrize("form", ["{user}:{secret}", "{secret}:{user}"])
def test_a_basic_header_is_masked_at_any_offset(user, form):
    header = base64.b64encode(form.format(user=user, secret=SECRET).encode()).decode()
    left, right = Masker({"K": SECRET}).text(header).split("***")
    assert len(left + right) <= (len(user) + 1) * 4 / 3 + 6


def test_what_pytest_leaves_of_a_long_value_is_masked():
    token = "ghp_0123456789abcdefghijklmnopqrstuvwxyz"
    assert Masker({"K": token}).text(f"'{token[:12]}...{token[-13:]}'") == "'***...***'"


def test_each_line_of_a_key_is_masked():
    assert Masker({"K": "first-line\nsecond-line"}).text("second-line\r\n") == "***\r\n"


def test_output_that_cannot_begin_a_secret_is_not_held_back():
    assert next(Masker({"K": "ghp_token"}).chunks([b"(Pdb) ", b"more"])) == b"(Pdb) "


@pytest.mark.parametrize("seed", range(5))
def test_any_chunking_gives_the_same_masked_stream(seed):
    dice = random.Random(seed)
    for _ in range(60):
        # A small alphabet makes secrets overlap each other and themselves.
        secrets = {name: "".join(dice.choices("ab", k=dice.randint(2, 7))) for name in "KL"}
        data = "".join(dice.choices("abc", weights=(4, 4, 1), k=80)).encode()
        cuts = sorted(dice.choices(range(81), k=dice.randint(1, 60)))
        pieces = [data[start:end] for start, end in zip([0, *cuts], [*cuts, 80], strict=True)]
        masked = b"".join(Masker(secrets).chunks(pieces))

        hidden = {
            start + offset
            for secret in secrets.values()
            for start in range(80)
            if data.startswith(secret.encode(), start)
            for offset in range(len(secret))
        }
        assert masked == b"".join(Masker(secrets).chunks([data]))
        assert masked.replace(b"*", b"") == bytes(c for i, c in enumerate(data) if i not in hidden)


def json_string(text):
    return json.dumps(text)[1:-1]


def each(characters, spell):
    return lambda text: "".join(spell(ord(c)) if c in characters else c for c in text)


def dotnet_json(text):
    return "".join(f"\\u{ord(c):04X}" if c in "\"&'+<>`" else json_string(c) for c in text)


ESCAPERS = {
    "none": str,
    "json": json_string,
    "php": lambda text: json_string(text).replace("/", "\\/"),
    "go": lambda text: each("&<>", "\\u{:04x}".format)(json_string(text)),
    "dotnet": dotnet_json,
    "repr": lambda text: repr(text)[1:-1],
    "bytes": lambda text: repr(text.encode())[2:-1],
    "regex": re.escape,
    "shell": lambda text: shlex.quote(f" {text}")[2:-1],
    "url": lambda text: quote(text, safe=""),
    "path": quote,
    "form": quote_plus,
    "javascript": lambda text: quote(text, safe="!'()*"),
    "lower-case url": lambda text: re.sub("%..", lambda found: found[0].lower(), quote(text)),
    "every byte": lambda text: "".join(f"%{byte:02X}" for byte in text.encode()),
    "html": html.escape,
    "owasp": each(string.punctuation, "&#x{:x};".format),
    "decimal": each(string.punctuation + "é€", "&#{};".format),
    "url twice": lambda text: quote(quote(text, safe="")),
    "json twice": lambda text: json_string(json_string(text)),
    "json in xml": lambda text: html.escape(json_string(text)),
    "json in a url": lambda text: quote(json_string(text)),
    "xml in xml": lambda text: html.escape(html.escape(text)),
}
ALPHABETS = [
    "0123456789abcdef",
    string.digits,
    string.ascii_lowercase,
    string.ascii_letters + string.digits + "-_",
    string.ascii_letters + string.digits + "+/",
    string.ascii_letters + string.digits + string.punctuation,
    string.ascii_letters + string.digits + " /&'\"é€😀",
]


@st.composite
def random_secrets(draw):
    dice = random.Random(draw(st.integers(0, 2**32)))
    secret = "".join(dice.choices(draw(st.sampled_from(ALPHABETS)), k=draw(st.integers(8, 60))))
    return f"k{secret}9"


def in_chunks(draw, data):
    cuts = sorted(draw(st.lists(st.integers(0, len(data)), max_size=30)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def windows(secret):
    return {secret[start : start + 8] for start in range(len(secret) - 7)}


@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(random_secrets(), st.data())
def test_no_piece_gets_through_however_it_is_cut_escaped_and_chunked(secret, data):
    start = data.draw(st.integers(0, len(secret) - 8))
    piece = secret[start : data.draw(st.integers(start + 8, len(secret)))]
    for name, escape in ESCAPERS.items():
        masked = Masker({"K": secret}).text(f"«{escape(piece)}»")
        # A backslash at a piece's edge may stay, because it could belong to the text around it.
        left = masked.replace("***", "").replace(escape("\\"), "").replace("\\", "")
        assert left == "«»", name
    text = "".join(f"{escape(piece)}\n" for escape in ESCAPERS.values()).encode()
    chunks = in_chunks(data.draw, text)
    assert b"".join(Masker({"K": secret}).chunks(chunks)) == b"".join(
        Masker({"K": secret}).chunks([text])
    )
    typed = b"".join(Masker({"K": secret}).chunks(chunks, hold_back=False)).decode(errors="replace")
    assert [window for window in windows(secret) if window in typed] == []


@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(random_secrets(), st.sampled_from(sorted(ESCAPERS)), st.integers(1, 40), st.data())
def test_no_piece_gets_through_when_it_is_escaped_first_and_then_wrapped(secret, name, width, data):
    lines = textwrap.wrap(f"key={ESCAPERS[name](secret)}", width, drop_whitespace=False)
    chunks = in_chunks(data.draw, "\n".join(lines).encode())
    masked = b"".join(Masker({"K": secret}).chunks(chunks)).decode()
    for undo in (str, unquote, unquote_plus, html.unescape):
        assert [window for window in windows(secret) if window in undo(masked)] == []


def test_wrapped_base64_is_masked():
    secret = random.Random(1).randbytes(100).hex()
    masked = Masker({"K": secret}).text(base64.encodebytes(f"user:{secret}".encode()).decode())
    assert max(map(len, re.split(r"\*\*\*|\n", masked))) < 9


BODY = "Zq81LmXv02RtYu73NbKd94HsWe65JcPa16Gf"


@pytest.mark.parametrize(
    ("secret", "unrelated"),
    [
        (f"ghp_{BODY}", "ghp_example"),
        (f"github_pat_11{BODY}", "github_pat_11EXAMPLE in github_path, or github_pat_..."),
        (f"sk-ant-api03-{BODY}", "keys start with sk-ant-api03-, as in sk-ant-api03-Zzzz"),
        (f"acme_service_key_{BODY}", "test_acme_service_key_is_refused"),
        (f"Bearer {BODY}", "Authorization: Bearer Zebra"),
        (
            f"https://hooks.slack.com/services/T024BE7LD/{BODY}",
            "see https://hooks.slack.com/services/ and https://hooks.example.com/services/x",
        ),
        (
            f"postgresql://deployer:{BODY}@database.internal:5432/production?sslmode=require",
            "deployer: postgresql://database.internal:5432/production?sslmode=require failed",
        ),
        (
            f"https://{BODY}@raw.githubusercontent.com/microsoft/apm-sample-package",
            "https://raw.githubusercontent.com/microsoft/apm-sample-package/main",
        ),
        (json.dumps({"private_key_id": BODY}), '{"private_key_id": "other"}'),
    ],
)
def test_the_public_part_of_a_secret_blanks_out_nothing_else(secret, unrelated):
    masker = Masker({"K": secret})
    assert masker.text(unrelated) == unrelated
    assert masker.text(f"<{secret}>") == "<***>"
    assert {masker.text(window) for window in windows(BODY)} == {"***"}


def test_a_urls_password_is_masked_alone_unless_it_repeats_the_user():
    assert Masker({"K": "amqp://app:open%20sesame@mq/"}).text("<open sesame>") == "<***>"
    masker = Masker({"K": "postgres://postgres:postgres@localhost/test"})
    assert masker.text("postgres on localhost") == "postgres on localhost"


@pytest.mark.parametrize(
    "secret", ["qzkv-hwjx-plmr-abcd-ndug-wyfe", "correct horse battery staple"]
)
def test_a_secret_that_is_all_words_has_no_public_part(secret):
    assert {Masker({"K": secret}).text(window) for window in windows(secret)} == {"***"}


@pytest.mark.parametrize("output", [b"(Pdb) ", b"$ ", b"listening on Zq81\n"])
def test_a_prompt_or_a_whole_line_is_not_held_back(output):
    assert next(Masker({"K": f"{BODY}\n{BODY[::-1]}"}).chunks([output, b"more"])) == output


def test_a_terminal_echoes_each_key_and_still_hides_most_of_a_secret():
    keys = [bytes([byte]) for byte in f"{BODY} ls".encode()]
    echoed = list(Masker({"K": BODY}).chunks(keys, hold_back=False))
    assert echoed[:7] == keys[:7]
    assert b"".join(echoed) == b"Zq81LmX*** ls"


@pytest.mark.parametrize("chunk_size", [1, 5, 100])
@pytest.mark.parametrize(("length", "seen"), [(8, set()), (11, set()), (12, {"C"})])
def test_a_canary_is_seen_only_in_a_piece_too_long_for_chance(length, seen, chunk_size):
    canary = "5f1c09e7b3a2d48866fe01c4"
    masker, data = Masker({"C": canary}), f"sha {canary[3 : 3 + length]} ok".encode()
    chunks = (data[start : start + chunk_size] for start in range(0, len(data), chunk_size))
    assert b"".join(masker.chunks(chunks)) == b"sha *** ok"
    assert masker.seen == seen


def test_a_run_with_no_secret_does_not_load_the_search_library():
    code = "import sys; from nox_tiers.system.masking import Masker; Masker({'K': ''}).text('x')"
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert 'ahocorasick_rs' not in sys.modules"], check=True
    )


@pytest.mark.parametrize("name", ["none", "every byte", "json twice"])
def test_a_secret_is_masked_at_each_place_where_a_large_chunk_may_end(name):
    secret, filler = 'Zq81/Lm"Xv02&Rt', b"ordinary \\n output %20 " * 200
    spelled = ESCAPERS[name](secret).encode()
    for cut in range(len(spelled) + 1):
        chunks = [filler + spelled[:cut], spelled[cut:] + filler, filler]
        assert b"".join(Masker({"K": secret}).chunks(chunks)) == filler + b"***" + filler * 2


@pytest.mark.parametrize(
    "change",
    [
        str.upper,
        str.lower,
        str.swapcase,
        str.title,
        lambda text: text.encode().hex(),
        lambda text: text.encode().hex().upper(),
        lambda text: text.encode().hex(" "),
        lambda text: text.encode().hex(":"),
        lambda text: quote(text.upper()),
    ],
)
@pytest.mark.parametrize("secret", [BODY, "hunTer2", "päss/wörd-19"])
def test_hex_and_a_change_of_case_are_masked(secret, change):
    assert Masker({"K": secret}).text(f"<{change(secret)}>") == "<***>"


def test_a_very_short_secret_is_masked_only_in_its_own_case():
    assert Masker({"K": "Name"}).text("Name name") == "*** name"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_in_a_programs_output_is_masked(encoding):
    masked = b"".join(Masker({"K": BODY}).chunks([f"key {BODY} end".encode(encoding)]))
    assert re.fullmatch(r"key \W{2} end", masked.decode(encoding))


@pytest.mark.parametrize("overlapping", [True, False])
@given(
    patterns=st.sets(st.text("ab\\", min_size=1, max_size=10).map(str.encode), min_size=1),
    data=st.text("ab\\c", max_size=60).map(str.encode),
)
@settings(max_examples=50, deadline=None)
def test_the_search_without_the_library_finds_the_same(patterns, data, overlapping):
    library = Patterns(patterns, overlapping=overlapping)
    plain = plain_finder(library.sorted, overlapping=overlapping)
    data += min(patterns) + max(patterns)
    assert sorted(plain(data)) == sorted(library.find(data))
