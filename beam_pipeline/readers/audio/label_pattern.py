"""`--label-pattern`: a label, and perhaps a speaker, from a clip's name."""

import re

from beam_pipeline.files import storage
from beam_pipeline.rows.table import Row


def label_in_name(pattern: str, relative: str) -> Row:
    """The label, and the speaker if there is one, that the pattern finds; else the reason for a reject."""
    match = re.search(pattern, relative if "/" in pattern.replace("[^/]", "") else storage.name_of(relative))
    if match is None:
        return {"reason": "no_label", "detail": f"its name does not match --label-pattern {pattern}"}
    groups = match.groupdict()
    others = [number for number in range(1, match.re.groups + 1) if number != match.re.groupindex.get("speaker")]
    label = groups["label"] if "label" in groups else match[others[0] if others else 0]
    return {"label": label} | ({"speaker": groups["speaker"]} if "speaker" in groups else {})
