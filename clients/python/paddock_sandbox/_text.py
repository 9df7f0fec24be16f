"""Text in UTF-16 or UTF-32, which its byte-order mark announces."""

MARK = "\ufeff"

# The mark of UTF-32LE starts with that of UTF-16LE, so it comes first.
WIDE_ENCODINGS = ("utf-32le", "utf-32be", "utf-16le", "utf-16be")


def wide_encoding(content: bytes) -> str | None:
    return next((name for name in WIDE_ENCODINGS if content.startswith(MARK.encode(name))), None)
