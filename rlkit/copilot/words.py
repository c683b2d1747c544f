"""The words that are searched, spelled alike in the manual and in a question."""

import re
import unicodedata

_WORD = re.compile(r"[^\W_]+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_BRITISH = re.compile(r"(?<=\w{3})is(?=(?:e[sdr]?|ers|ing|ations?)\b)|(?<=\w{3})our(?=s?\b)")
#: English function words, and those with which any question may be put.
_EMPTY = frozenset(
    """a about after all also am an and any anything are aren as at be because been before being
    but by can cannot could d did didn do does doesn doing don during each else for from get gets
    getting got had has have having he here his how i if in instead into is isn it its just
    like ll m many me might more most much must my myself need no not of on one only or other our
    out over own please possible re really s same shall she should so some something still such t
    than that the their them then there these they this those through to too up us use used using
    ve very want was way we were what when where whether which while who why will with without won
    would you your called equivalent happen happens included support supported supports""".split()  # noqa: SIM905
)


def words(text: str) -> list[str]:
    """In lower case and American spelling. A name in CamelCase is followed by its parts."""
    found = []
    for word in _WORD.findall(unicodedata.normalize("NFKC", text)):
        found.append(word)
        if not word[1:].islower() and len(parts := _PART.findall(word)) > 1:
            found += [part for part in parts if len(part) > 2]
    joined = " ".join(found).lower()
    return _BRITISH.sub(lambda end: "iz" if end[0] == "is" else "or", joined).split()


def keywords(question: str) -> list[str]:
    return [word for word in words(question) if word not in _EMPTY]
