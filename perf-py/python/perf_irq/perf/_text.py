def printable(text: str) -> str:
    """Keeps a name from outside from acting on the terminal that shows it."""
    return text if text.isprintable() else repr(text)[1:-1]
