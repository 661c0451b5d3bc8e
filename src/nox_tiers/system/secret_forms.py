"""The forms in which a secret shows up: cut into pieces, encoded, and with characters escaped."""

import base64
import html
import html.entities
import json
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

PIECE_LENGTH = 8
SHORTEST_PART = 6
# A piece with fewer private characters than this would match unrelated text.
_PRIVATE_IN_PIECE = 4

# Issuers start a token with lower-case words, as in `github_pat_` and `sk-ant-api03-`. Such words
# are public only if the rest looks different: it has a capital, or 16 characters with no break.
_TOKEN_PREFIX = re.compile(
    r"^(?:[A-Z][a-z]+ )?(?:[a-z]{1,10}\d{0,2}[-_]){0,4}(?=\S{16})(?=.*(?:[A-Z]|[a-z\d]{16}))"
)
_URL = re.compile(
    r"(?P<scheme>\b[a-z][a-z\d+.-]{1,30}://)"
    r"(?:(?P<user>[^/@:\s]*)(?::(?P<password>[^@\s]*))?@)?"
    r"(?P<host>[^/?#\s\"]*)(?P<path>[^\s\"]*)"
)
_WORD = r"(?:[A-Za-z][a-z]{0,13}\d{0,2}|\d{1,5})"
_URL_WORDS = re.compile(rf"(?<![^/?#&=;:@]){_WORD}(?:[-_.]{_WORD}){{0,3}}(?![^/?#&=;:@])|[/?&=:@]")
_HOST_WORDS = re.compile(r"\b(?:[a-z]+\d{0,2}|\d{1,5})\b|\W")
# The keys of a JSON document, and the lines around a PEM key.
_FRAMING = re.compile(r'"[A-Za-z_]{2,}"\s*:\s*"?|-----(?:BEGIN|END) [A-Z ]+-----')


def encoded(text: str) -> bytes:
    """A variable that is not valid UTF-8 gets its original bytes back."""
    return text.encode(errors="surrogateescape")


def pieces(secret: str) -> set[str]:
    """The texts to search for. Together they cover the secret, and none spans two lines."""
    lines = [line for line in map(str.strip, secret.splitlines()) if len(line) >= SHORTEST_PART]
    if not lines:
        return {secret.strip() or secret}
    passwords = [unquote(url["password"]) for url in _URL.finditer(secret) if _has_password(url)]
    lines += [password for password in passwords if len(password) >= SHORTEST_PART]
    return {piece for line in lines for piece in _pieces_of_line(line)}


def _pieces_of_line(line: str) -> Iterator[str]:
    if len(line) <= PIECE_LENGTH:
        yield line
        return
    is_public = bytearray(len(line))
    for start, end in _public_spans(line):
        is_public[start:end] = b"\1" * (end - start)
    for start in range(len(line) - PIECE_LENGTH + 1):
        if is_public.count(0, start, start + PIECE_LENGTH) >= _PRIVATE_IN_PIECE:
            yield line[start : start + PIECE_LENGTH]
    # Public text is masked only where it stands next to the private text.
    for public in re.finditer(b"\1+", is_public):
        piece = line[max(0, public.start() - _PRIVATE_IN_PIECE) : public.end() + _PRIVATE_IN_PIECE]
        if len(piece) >= PIECE_LENGTH:
            yield piece


def _public_spans(line: str) -> Iterator[tuple[int, int]]:
    """The parts of a secret that unrelated text has too."""
    for pattern in (_TOKEN_PREFIX, _FRAMING):
        yield from (found.span() for found in pattern.finditer(line))
    for url in _URL.finditer(line):
        yield url.span("scheme")
        yield from (word.span() for word in _HOST_WORDS.finditer(line, *url.span("host")))
        yield from (word.span() for word in _URL_WORDS.finditer(line, *url.span("path")))
        for word in _URL_WORDS.finditer(line, url.end("scheme"), url.start("host")):
            in_password = url.start("password") <= word.start() < url.end("password")
            if not (in_password and _has_password(url)):
                yield word.span()


def _has_password(url: re.Match[str]) -> bool:
    """The password of `postgres://postgres:postgres@localhost` is only an ordinary word."""
    return bool(url["password"]) and url["password"] != url["user"]


def encodings(piece: str) -> Iterator[bytes]:
    """The piece in base64, in hex and in UTF-16, and with the case of other letters than ASCII's
    changed. The search itself ignores the case of ASCII."""
    plain = encoded(piece)
    yield from _inside_base64(plain)
    if len(piece) < SHORTEST_PART:
        return
    yield encoded(piece.upper())
    yield encoded(piece.lower())
    for digits in (plain.hex(), plain.hex(" "), plain.hex(":"), plain.hex(" ", -2)):
        yield digits.encode()
    # Less the zero at its end, this is there in both byte orders.
    yield piece.encode("utf-16-le", errors="surrogatepass").removesuffix(b"\0")


def _inside_base64(piece: bytes) -> Iterator[bytes]:
    """The characters that depend on `piece` alone, at each of its three possible offsets."""
    for offset, start in enumerate((0, 2, 3)):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            core = encode(bytes(offset) + piece)[start : (offset + len(piece)) * 4 // 3]
            if len(core) >= SHORTEST_PART:
                yield core


def escapes(character: str) -> set[bytes]:
    """How URLs, JSON, XML, shells and string literals write a character, also one in another."""
    code = ord(character)
    utf8 = encoded(character)
    utf16 = character.encode("utf-16-be", errors="surrogatepass").hex(" ", 2).split()
    forms = {f"&#{code};", f"&#{code:03};", "".join(f"\\{byte:03o}" for byte in utf8)}
    for case in (str.lower, str.upper):
        forms |= {
            "".join(f"%{case(f'{byte:02x}')}" for byte in utf8),
            "".join(f"\\x{case(f'{byte:02x}')}" for byte in utf8),
            "".join(f"\\u{case(unit)}" for unit in utf16),
            f"&#x{case(f'{code:x}')};",
        }
    if character.isascii() and character.isalnum():
        return {form.encode() for form in forms}  # few tools escape these, and none does it twice
    if character != "\\":  # the second of two backslashes may begin another escape
        forms |= {json.dumps(character)[1:-1], ascii(character)[1:-1]}
    if name := html.entities.codepoint2name.get(code):
        forms.add(f"&{name};")
    if character == "'":
        forms |= {"&apos;", "'\"'\"'", "'\\''"}
    forms |= {outer for form in forms for outer in _escaped_again(form)}
    return {form.encode() for form in forms} - {utf8}


def _escaped_again(form: str) -> list[str]:
    in_go_json = form.replace("&", "\\u0026")
    in_string = form[0] + form[1:].replace("\\", "\\\\")  # a backslash in front means nothing
    return [quote(form, safe=""), html.escape(form), in_go_json, in_string]
