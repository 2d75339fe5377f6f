"""Users' names, made fit for a file name or a line of text."""

import hashlib
import re
import unicodedata
from pathlib import Path
from urllib.parse import quote_from_bytes

MAX_NAME_BYTES = 255  # on the usual file systems

# Control characters, line breaks, and the surrogates that stand for bytes that are not UTF-8.
UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ud800-\udfff]"


def printable(text: str) -> str:
    """On one line, with Python's escapes for what cannot be shown."""
    return re.sub(UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text)


def percent_encoded(text: str, unsafe: str = r"[^\w .-]") -> str:
    """With `%XX` for what the pattern `unsafe` matches: by default, what a file name forbids."""
    return re.sub(unsafe, lambda found: quote_from_bytes(_bytes(found[0]), safe=""), text)


def shortened(name: str, limit: int) -> str:
    """At most `limit` bytes long, and still distinct from other names."""
    return name if len(_bytes(name)) <= limit else with_hash(name, limit)


def with_hash(name: str, limit: int) -> str:
    """As much of `name` as fits in `limit` bytes with a hash of the whole."""
    tag = f"~{hashlib.sha256(_bytes(name)).hexdigest()[:8]}"
    return _bytes(name)[: limit - len(tag)].decode(errors="ignore") + tag


def is_utf8(path: Path) -> bool:
    """Some libraries take no other paths."""
    return not re.search(r"[\ud800-\udfff]", str(path))


def folded(name: str) -> str:
    """Equal for names that are the same file on macOS or Windows."""
    return unicodedata.normalize("NFC", name).casefold()


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
