"""What people call the columns of a table. Case, spaces, plurals and punctuation do not count."""

import re
from collections.abc import Mapping

from rlkit.evaluation.readers.sheet import Sheet, is_number

# Where a table has several of one role, the earlier word wins.
_TASK = "task env environment game benchmark problem level scenario dataset"
SCORES = {
    "method": "method algorithm algo alg agent variant model policy approach experiment exp",
    "task": _TASK,
    "seed": "seed randomseed run trial repeat repetition replicate rep",
    "step": "step timestep globalstep envstep environmentstep totalstep totaltimestep "
    "timetotaltimestep numstep numtimestep trainingstep frame",
    "status": "status state",
}
REFERENCE = {
    "task": _TASK,
    "low": "low random min minimum lower worst",
    "high": "high human expert max maximum upper best optimal",
}
_SCORE = {"score", "return", "reward", "rew"}
_MAYBE_SCORE = {"value", "result", "performance", "mean", "successrate", "success", "accuracy"}
_SPREAD = {"std", "stdev", "stddev", "sd", "se", "sem", "stderr", "var", "variance", "ci"}
_SUMMARY = {"mean", "average", "avg", "median", "total", "sum", "iqm", "min", "max", "overall"}
_ASIDE = {"note", "comment", "remark", "date", "time", "walltime", "runtime", "duration", "index"}


def plain(heading: str) -> str:
    """One spelling for "Env ID", "env_name" and "Envs (gym)"."""
    words = _words(re.sub(r"[(\[].*[)\]]", "", heading))
    return re.sub(r"(?<=...)(id|name|number|no)$", "", "".join(words))


def roles(headings: list[str], known: Mapping[str, str]) -> dict[str, int]:
    """The column that plays each role, if one does."""
    names = [plain(heading) for heading in headings]
    if known is REFERENCE:
        names = [re.sub("(?<=.)(score|return|reward)$", "", name) for name in names]
    found = {}
    for role, words in known.items():
        if word := next((word for word in words.split() if word in names), None):
            found[role] = names.index(word)
    return found


def rank(cells: list[str], known: Mapping[str, str]) -> int:
    """How much a row looks like headings."""
    found = 2 * len(roles(cells, known))
    if not found and any(map(is_number, cells)):
        return 0
    return found + any(plain(cell) in _SCORE or _is_short_score(cell) for cell in cells)


def check_distinct(sheet: Sheet) -> None:
    seen = set()
    for heading in filter(None, sheet.headings):
        if heading.casefold() in seen:
            raise sheet.error(sheet.line, f"has the heading {heading!r} twice. Rename one.")
        seen.add(heading.casefold())


def score_columns(headings: Mapping[int, str]) -> list[int]:
    """The columns that may hold the score."""
    likely = [index for index, heading in headings.items() if _is_score(heading)]
    raw = [index for index in likely if not plain(headings[index]).startswith("normali")]
    return raw or likely or [i for i, heading in headings.items() if plain(heading) in _MAYBE_SCORE]


def is_summary(name: str) -> bool:
    return plain(name) in _SUMMARY | _SPREAD


def is_aside(heading: str) -> bool:
    """Whether a column of a wide table holds no runs."""
    return is_summary(heading) or plain(heading) in _ASIDE or bool(_SPREAD & set(_words(heading)))


def _is_score(heading: str) -> bool:
    words = set(_words(heading))
    return bool(words & _SCORE) and not words & _SPREAD


def _is_short_score(heading: str) -> bool:
    return _is_score(heading) and len(_words(heading)) <= 2


def _words(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold()
    return [re.sub(r"(?<=..[^su])s$", "", word) for word in re.findall(r"[^\W_]+", spaced)]
