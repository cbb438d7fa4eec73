"""Numbers and names as people read them, the same in the window and the terminal."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from explorer.core.errors import Refused
from explorer.core.messages import tr

_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_GROUPED_OR_DECIMAL = r"[-+]?[1-9]\d{0,2},\d{3}"
_SORTED_DIGITS = 20
# What a Chinese keyboard types for ASCII's characters.
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)} | str.maketrans(
    "。、\u3000−", ".,\x20-"
)
_LAST_NUMBER = re.compile(r"(?<!\d)(?:0|[1-9]\d{0,8})$")
_SHORTEST_RUN = 3


def printable(text: str) -> str:
    """Text from a file, with anything that could steer a terminal or reorder a line spelled out."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda match: match[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def as_typed_in_ascii(typed: str) -> str:
    """With full-width digits, letters and punctuation as the plain ones. Other text stays."""
    return typed.translate(_FULL_WIDTH)


def number_order(name: str) -> str:
    """A sort key in which layer2 comes before layer10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_SORTED_DIGITS), name.lower())


def size(nbytes: float) -> str:
    return _scaled(nbytes, ("B", "kB", "MB", "GB", "TB", "PB"), lambda value: f"{value:.3g}")


def count(number: int) -> str:
    return _scaled(number, ("", "k", "M", "B", "T"), lambda value: f"{value:.1f}")


def _scaled(value: float, units: Sequence[str], spell: Callable[[float], str]) -> str:
    step = 0
    while value >= 999.5 and step < len(units) - 1:
        value, step = value / 1000, step + 1
    return f"{spell(value) if step else int(value)} {units[step]}".rstrip()


def number(value: float, digits: int = 6) -> str:
    """0.1, 12.5, 3e-4."""
    if isinstance(value, int):
        return str(value)
    if value and math.isfinite(value) and not 1e-3 <= abs(value) < 10**digits:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"
    return f"{value:.{digits}g}"


def parse_number(typed: str) -> float:
    """Read 1e-4, 0.0001 or 0,0001."""
    cleaned = as_typed_in_ascii(typed).strip()
    if re.fullmatch(_GROUPED_OR_DECIMAL, cleaned):
        whole, decimal = cleaned.replace(",", ""), cleaned.replace(",", ".")
        raise Refused(
            tr(
                "{typed} could be {whole} or {decimal}. Type one of those.",
                typed=cleaned,
                whole=whole,
                decimal=decimal,
            )
        )
    try:
        return float(cleaned.replace(",", "."))
    except ValueError:
        raise Refused(tr('"{typed}" is not a number. Type one like 0.1 or 3e-4.', typed=typed)) from None


def shape(lengths: Sequence[int]) -> str:
    return "×".join(map(str, lengths)) or tr("scalar")


def listed(names: Iterable[str]) -> str:
    # TRANSLATORS: between the items of a list.
    return tr(", ").join(names)


def some(names: Sequence[str], limit: int = 4) -> str:
    """The first few names, and how many more there are."""
    if len(names) <= limit:
        return listed(names)
    return tr("{names} and {count:,} more", names=listed(names[:limit]), count=len(names) - limit)


def in_runs(names: Iterable[str]) -> list[str]:
    """Each once, with layers.0, layers.1 and layers.2 as layers.0–2."""
    numbers: dict[tuple[str, bool], list[int]] = {}
    for name in dict.fromkeys(names):
        if last := _LAST_NUMBER.search(name):
            numbers.setdefault((name[: last.start()], True), []).append(int(last[0]))
        else:
            numbers[name, False] = []
    runs = []
    for (stem, is_numbered), own in numbers.items():
        runs += [stem + span for span in _spans(own)] if is_numbered else [stem]
    return runs


def _spans(numbers: list[int]) -> list[str]:
    spans = []
    for _, members in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]):
        run = [str(number) for _, number in members]
        spans += [f"{run[0]}–{run[-1]}"] if len(run) >= _SHORTEST_RUN else run
    return spans
