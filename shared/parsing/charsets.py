"""The charset of bytes that come without a label."""

# Single-byte charsets are left out: any bytes are valid in them, so a wrong choice would go unnoticed.
_CHARSETS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030")  # GB18030 includes GBK and GB2312


def detect_charset(data: bytes) -> str:
    """The codec to decode `data` with, which also drops a byte order mark. Decoding fails if `data` is in none."""
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_CHARSETS, no_match_encoding=None)
    return found["encoding"] or "utf-8"
