"""JSON in which a repeated key is an error."""

import json
from collections import Counter
from typing import Any

from slurmroll.documents import refusal
from slurmroll.documents.tree import Tree, quote
from slurmroll.revision import Document

MAX_VALUES = 1_000_000


def read_json(document: Document) -> Tree:
    """Raises `Refused`. Findings about the data carry a path, and no line."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise refusal(document.name, None, "duplicate_key", f"{quote(key)} is set twice")
        return mapping

    # Counted before anything is built: a small value takes many times its text's memory.
    if sum(map(document.text.count, ",[{")) > MAX_VALUES:
        raise refusal(document.name, None, "too_large", f"holds more than {MAX_VALUES:,} values")
    try:
        data = json.loads(document.text.removeprefix("\ufeff"), object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos : error.pos + 20]
        message = f"not valid JSON: {error.msg}, found {quote(rest) if rest else 'the end'}"
        raise refusal(document.name, error.lineno, "syntax", message) from None
    except ValueError:
        raise refusal(document.name, None, "too_large", "a number has too many digits") from None
    except RecursionError:
        raise refusal(document.name, None, "too_deep", "nested too deeply") from None
    return Tree(document.name, data)
