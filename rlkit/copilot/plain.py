"""Text from a model or a plugin, made safe to print."""

import re
import unicodedata

_ESCAPE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|(?:\x1b[]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]*(?:\x07|\x1b\\|\x9c)?"  # titles, links
    r"|\x1b[ -/]*[0-~]"
)
_HIDDEN = ("Cc", "Cf", "Cs")  # controls, marks that reorder or hide text, and lone surrogates


def plain(text: str) -> str:
    """Without terminal escapes, or any control character but the newline and the tab."""
    text = re.sub("\r\n?|[\u2028\u2029]", "\n", _ESCAPE.sub("", text))
    hidden = (c for c in set(text) - {"\n", "\t"} if unicodedata.category(c) in _HIDDEN)
    return text.translate(dict.fromkeys(map(ord, hidden)))
