"""Reading the site file."""

import os
import re

from slurmroll.documents import read_document
from slurmroll.documents.models import load_model
from slurmroll.documents.tree import KeyPath, null_keys
from slurmroll.documents.yaml_reader import read_yaml
from slurmroll.errors import Refused
from slurmroll.site.model import Site

# Any other key without a value has its default. These would silently mean their opposite.
_MEANT_BY_PRESENCE: dict[KeyPath, str] = {
    ("simulator",): "{}",
    ("services", "clustermgtd"): "{manager: supervisord}",
}


def load_site(path: str | os.PathLike[str]) -> Site:
    """Raises `Refused` with every finding at once."""
    document = read_document(path)
    tree = read_yaml(document)
    site = load_model(Site, tree)
    for key in filter(_MEANT_BY_PRESENCE.__contains__, null_keys(tree.data)):
        if re.search(rf"(?m)^ *{key[-1]}:[ \t\r]*(#.*)?$", document.text):
            message = f"has no value: write {_MEANT_BY_PRESENCE[key]}, or null for none"
            raise Refused.because([tree.finding(key, "no_value", message)])
    return site
