"""Network addresses, and showing them without their passwords."""

import re

_SCHEME = r"([A-Za-z][A-Za-z0-9+.-]+)://"
# Cameras also take passwords and tokens in the query, and a few in the path.
_SECRET_TAIL = r"(?is)([?&;#]|pass\w*=|pwd=).+"


def scheme_of(source: object) -> str | None:
    """Such as `rtsp`, in lower case. None unless `source` is an address."""
    found = re.match(_SCHEME, source) if isinstance(source, str) else None
    return found[1].lower() if found else None


def masked(text: str) -> str:
    """With `***` for the user, password and query of the address that `text` ends in, if any."""
    if not (found := re.search(_SCHEME, text)):
        return text
    # Not urlsplit(): people type passwords that have a bare /, ? or # in them.
    _, at, place = text[found.end() :].rpartition("@")
    return text[: found.end()] + "***@" * bool(at) + re.sub(_SECRET_TAIL, r"\1***", place)
