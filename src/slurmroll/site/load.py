"""Reading the site file."""

import os

from slurmroll.documents import read_document
from slurmroll.documents.models import load_model
from slurmroll.documents.yaml_reader import read_yaml
from slurmroll.site.model import Site


def load_site(path: str | os.PathLike[str]) -> Site:
    """Raises `Refused` with every finding at once."""
    return load_model(Site, read_yaml(read_document(path)))
