"""Text from Arduino's serial monitor and serial plotter, rewritten as delimited text."""

import re
from collections import Counter

_TIME_STAMP = re.compile(rb"(?m)^(\d\d:\d\d:\d\d(?:\.\d+)?) -> ")
_LABEL = re.compile(rb"(?m)(?:^|(?<=[,;\t ]))([A-Za-z_][\w()\[\]/%]*) ?[:=] ?(?=[-+.\d]|nan|inf)")
_SAMPLE_BYTES = 20_000


def rewrite_serial_log(data: bytes) -> bytes:
    """Rewrite lines such as `12:00:01.250 -> pwm:45,rpm:18`. Return any other text as it is."""
    lines = [line for line in data[:_SAMPLE_BYTES].split(b"\n") if line.strip()]
    if not lines or 2 * sum(bool(_TIME_STAMP.match(line) or _LABEL.match(line)) for line in lines) <= len(lines):
        return data
    has_stamps = any(map(_TIME_STAMP.match, lines))
    lines = [_TIME_STAMP.sub(b"", line) for line in lines]
    labels = Counter(tuple(_LABEL.findall(line)) for line in lines).most_common(1)[0][0]
    if not labels:
        separator = next((candidate for candidate in (b";", b"\t", b",") if candidate in lines[len(lines) // 2]), b" ")
        return _TIME_STAMP.sub(rb"\1" + separator, data)
    # A line with other labels is unchanged, so it is rejected or reported rather than read into the wrong columns.
    fields = rb"[,;\t ]+".join(re.escape(label) + rb" ?[:=] ?([^,;\s]*)" for label in labels)
    row = re.compile((_TIME_STAMP.pattern if has_stamps else rb"(?m)^") + fields + rb"[,;\t ]*$")
    header = b",".join([b"time"] * has_stamps + list(labels))
    rewritten, count = row.subn(lambda match: b",".join(match.groups()), data)
    return header + b"\n" + rewritten if 2 * count > len(lines) else data
