"""Escapes, shortens and joins text."""

import shlex

# A spreadsheet reads a cell that starts with one of these as a formula, even within quotes.
_FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: str) -> str:
    """Escape control characters, so that a name from a file cannot control the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def spreadsheet_text(text: str) -> str:
    """Escape text for a cell of CSV, so that a spreadsheet does not run it."""
    return f"'{printable(text)}" if text.lstrip().startswith(_FORMULA_STARTS) else printable(text)


def shell_word(word: str) -> str:
    """Quote a word for a shell. Only the $'...' of bash and zsh can spell a control character."""
    if word.isprintable():
        return shlex.quote(word)
    escaped = (
        c
        if c.isprintable() and c not in "\\'"
        else "".join(f"\\x{b:02x}" for b in c.encode(errors="replace"))
        for c in word
    )
    return f"$'{''.join(escaped)}'"


def text_width(text: str) -> int:
    """Return the columns that text takes. A Chinese, Japanese or Korean character takes two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def shortened(text: str, width: int) -> str:
    """Cut out the middle of a text that is too wide, since names tend to differ at their ends."""
    if text_width(text := printable(text)) <= width:
        return text
    from rich.cells import set_cell_size

    head = (width - 3) // 2
    return f"{set_cell_size(text, head)}...{set_cell_size(text[::-1], width - 3 - head)[::-1]}"


def joined(*parts: str | None, separator: str = ", ") -> str:
    """Join the parts that are not empty."""
    return separator.join(filter(None, parts))


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def queries(count: int, kind: str = "") -> str:
    return counted(count, f"{kind} query".strip(), f"{kind} queries".strip())


def more_in_json(count: int) -> str:
    return f"{count:,} more {'is' if count == 1 else 'are'} in --json"
