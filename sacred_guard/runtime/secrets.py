"""Masks passwords, keys and tokens in text, in lines of code, in settings and in timelines.

The training process uses this module, so each pattern takes time in proportion to the text.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..model import Timeline

MASK = "***"

# These are matched against a name's words, in lower case and joined by underscores.
_OWNER = (
    "api|access|auth|private|client|app|account|admin|license|subscription|encryption|signing|ssh"
    "|db|mongo|smtp|mail|proxy|user|aws|azure|hf|hub|github|wandb|comet|neptune|openai|anthropic"
)
_SECRET_NAME = re.compile(
    rf"password|passwd|passphrase|credential|secrets?(_|$)|api_?(key|token)"
    rf"|(^|_)({_OWNER})_?(keys?|token|pass|pw)(_|$)"
    r"|(^|_)(pwd|auth|authorization|login|cookie|webhook(_url)?)$|^pass$"
)
#: Such a name only says where a secret is kept, or what it is like.
_ABOUT_A_SECRET = re.compile(r"_(file|path|dir|name|env|var|variable|type|size|len|length|dim|py)$")
_VOCABULARY_NAME = re.compile(
    r"(^|_)(bos|eos|eod|eot|sos|pad|padding|unk|unknown|sep|cls|mask|blank|start|end|stop|special"
    r"|next|last|first|image|audio|video|class|instance|placeholder|initializer|delimiter|per)_?token$"
)

#: A switch, a small number or a reference to a variable tells nothing, under any name.
_HARMLESS = re.compile(
    r"|none|null|true|false|-?\d{1,3}|-?\d*\.\d+|\*+|%s|\$(?-i:[A-Z_]+)|(bearer )?\$?\{[\w.:]*\}",
    re.IGNORECASE,
)
_VOCABULARY_ENTRY = re.compile(r"<.{1,40}>|\[.{1,20}\]|.{1,3}|\d{1,7}", re.DOTALL)
_ENVIRONMENT_ID = re.compile(r"[\w:/.-]+-v\d{1,2}")
#: A part of a value such as val/top1_accuracy.
_PLAIN_WORD = re.compile(
    r"\w{0,5}|\d{1,10}|[A-Z]{0,4}[a-z]{2,}(?:\d{0,2}[A-Z]{1,4}[a-z]{2,})*[A-Z]{0,4}\d{0,4}[A-Za-z]?"
)

#: Each pattern has a group that stays, and one that is a secret wherever it stands.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        r'(https?://)([^\s"/?#]+)(?=@)',  # On the web, the user's name is often a token.
        r'(://[^\s"/:@\[]*:)((?:(?!://)[^\s"])+)(?=@)',
        r"(?i)([?&](?:[\w-]{0,20}signature|sig|hmac|key|code)=)([^\s\"'&]+)",
        r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/|telegram\.org/bot)([\w/:-]+)",
        r"(\bBearer )([\w.~+/=-]{8,})",
        r"(PRIVATE KEY-----)((?:[\s\w+/=\\])+)",
        r"(\b(?:hf_|gh[pousr]_|AKIA|ASIA))([A-Za-z0-9]{30,}|[A-Z0-9]{16}\b)",
        r"((?<![\w-])(?:sk-|xox[abp]-|glpat-|github_pat_|wandb_v1_|AIza|eyJ))([\w.=-]{20,})",
    )
]
#: Long lines of code are recorded in part, so one may end in the middle of a URL's password.
_CUT_PASSWORD = re.compile(r"(://[^\s\"'/:@\[]*:)(?!\d{1,5}$)([^\s\"'/@]+)$")

#: A name, and all that lies between it and its value.
_NAMED = re.compile(
    r"""
    (?<![\w.-]) (?:
        (--[\w.-]+) (?: [ ]+ | ["'],[ ]? (?:[^()\n]{0,80}?default=)? (?=["']) ) (?!["']?-)
      | [\w.]* (?:get|getenv|setdefault) \(["'] ([\w.-]+) ["'],[ ]? (?:default=)? (?=["'])
      | ([\w.]* (?:login|[Aa]uth)) (?=\(["'])
      | ([\w.-]+) (?:\\?["'])? \]? (?: :[ ][\w\[\]|. ]{1,30}(?=[ ]=) )? [ ]* (?:==?|:=?) [ ]*
    )
    """,
    re.VERBOSE,
)
_QUOTED = r"""[bfru]{0,2}(?P<quote>"{3}|'{3}|\\?["'])(?P<value>(?:\\.|.)*?)(?P<end>(?P=quote)|$)"""
_FIRST_LITERAL = re.compile(rf"(?P<bracket>[\[(] ?)?{_QUOTED}", re.MULTILINE)
_NEXT_LITERAL = re.compile(rf",? ?{_QUOTED}", re.MULTILINE)
_LITERAL_OR_COMMENT = re.compile(rf"{_QUOTED}|#.*", re.MULTILINE)
_BARE_VALUE = re.compile(
    r"(?:(?:Basic|Bearer|Token) )?"
    r"((?:\{[\w.:]{0,60}\}|[^\s\"'&;,)}]|[&;,)}](?![\w.-]{1,40}=|[\s\"',)}]|$))+)"
)


def is_secret(name: object, value: object) -> bool:
    """Say whether a value has to be masked under this name.

    Training has keys and tokens of its own, so for most such names the value decides.
    """
    if not (isinstance(name, str) and isinstance(value, (str, int))):
        return False
    text = str(value)
    kind = "" if _HARMLESS.fullmatch(text) else _kind_of(name)
    if kind == "token":
        return not _VOCABULARY_ENTRY.fullmatch(text)
    if kind == "key":
        words = re.split(r"[^A-Za-z0-9=@]", text)
        return not (_ENVIRONMENT_ID.fullmatch(text) or all(map(_PLAIN_WORD.fullmatch, words)))
    return kind == "secret"


def _kind_of(name: str) -> str:
    """Return "secret", "token" or "key" for a name that may stand for a secret, or else ""."""
    words = "_".join(re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+", name)).lower()
    if _ABOUT_A_SECRET.search(words) or _VOCABULARY_NAME.search(words):
        return ""
    if _SECRET_NAME.search(words):
        return "secret"
    return "token" if words.endswith("token") else "key" if words.endswith("key") else ""


def redact(text: str, *, is_code: bool = False) -> str:
    """Mask the secrets in a message, a name, a command or a line of code.

    In code only strings and comments change, so that `login(token=token)` stays readable.
    """
    for shape in [*_SHAPES, _CUT_PASSWORD] if is_code else _SHAPES:
        text = shape.sub(_without_second_group, text)
    kept, at = [], 0
    for start, end in _named_secrets(text, is_code):
        kept.append(text[at:start])
        at = end
    return MASK.join([*kept, text[at:]])


def _without_second_group(found: re.Match[str]) -> str:
    is_a_reference = found[2].startswith(("{", "${")) and found[2].endswith("}")
    return found[0] if is_a_reference else found[1] + MASK


def _named_secrets(text: str, is_code: bool) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each secret that follows a name, in their order."""
    in_string = _inside_strings(text) if is_code else None
    at = 0
    while named := _NAMED.search(text, at):
        name, at = "".join(named.groups("")), named.end()
        is_a_path = text.endswith("/", 0, named.start()) and named[0].endswith(": ")
        if is_a_path or not _kind_of(name):
            continue
        if in_string and in_string[at] and not in_string[at + 1]:
            continue  # The quote that follows closes a string, as in input("Password: ").
        if literal := _FIRST_LITERAL.match(text, at):
            is_a_list = literal["bracket"]
            while literal:
                if is_secret(name, literal["value"]):
                    yield literal.span("value")
                at = literal.end()
                literal = _NEXT_LITERAL.match(text, at) if is_a_list else None
        elif (in_string is None or in_string[at]) and (bare := _BARE_VALUE.match(text, at)):
            if is_secret(name, bare[1]):
                yield bare.span(1)
            at = bare.end()


def _inside_strings(line: str) -> bytearray:
    """Mark the characters of comments, and those of strings after their opening quote."""
    marks = bytearray(len(line) + 2)
    for found in _LITERAL_OR_COMMENT.finditer(line):
        start = max(found.start(), found.start("value"))
        marks[start : found.end()] = b"\1" * (found.end() - start)
    return marks


def redact_timeline(timeline: Timeline) -> Timeline:
    """Mask the secrets in every part of a timeline."""
    sources = {place: redact(line, is_code=True) for place, line in timeline.sources.items()}
    rest: Timeline = _redacted(dataclasses.replace(timeline, sources={}))
    return dataclasses.replace(rest, sources=sources)


def _redacted(value: Any) -> Any:
    if isinstance(value, str):
        return _redacted_label(value)
    if isinstance(value, Mapping):
        return {
            _redacted_label(key): MASK if is_secret(key, each) else _redacted(each)
            for key, each in value.items()
        }
    if isinstance(value, (list, tuple)):
        build = getattr(value, "_make", type(value))  # A named tuple has `_make`.
        return build(map(_redacted, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        changes = {
            name: masked
            for name, each in vars(value).items()
            if each and not isinstance(each, (int, float)) and (masked := _redacted(each)) != each
        }
        return dataclasses.replace(value, **changes) if changes else value
    return value


@functools.lru_cache(maxsize=4_096, typed=True)
def _redacted_label(label: Any) -> Any:
    """Mask a text or a site. The same few recur in every window, so the results are kept."""
    return redact(label) if isinstance(label, str) else _redacted(label)
