"""Completing the inputs from outside. Nothing else in the dialect does more than compute."""

import hashlib
from contextlib import suppress

from slurmroll import aws
from slurmroll.aws import identity
from slurmroll.dialects.parallelcluster.schema.cluster import Config
from slurmroll.dialects.parallelcluster.schema.storage import Storage
from slurmroll.dialects.parallelcluster.source import Source, read_source
from slurmroll.dialects.parallelcluster.storage_data import (
    FSX_KINDS,
    Address,
    StorageData,
    read_storage_data,
    write_storage_data,
)
from slurmroll.errors import Fault, PassingFault, Refused
from slurmroll.findings import has_errors
from slurmroll.revision import Document, Inputs
from slurmroll.site.model import Site


def resolve(inputs: Inputs, site: Site, earlier: Inputs | None) -> Inputs:
    source = read_source(inputs.config)
    if has_errors(source.findings):
        return inputs  # rendering reports these, along with all the others
    url = source.config.settings.custom_slurm_settings_include_file
    include = Document(name=aws.shown_url(url), text=aws.download(site, url)) if url else None
    storage_data = _storage_data(source, inputs.storage_data, site, earlier)
    return inputs.model_copy(update={"include_file": include, "storage_data": storage_data})


def _storage_data(
    source: Source, document: Document | None, site: Site, earlier: Inputs | None
) -> Document | None:
    config, given = source.config, read_storage_data(document)
    if not config.shared_storage:
        return document
    old_config, old_data = _readable(earlier)
    region = config.region or (old_config and old_config.region) or identity.region(site)
    old_items = old_config.shared_storage if old_config else ()
    before = {item: old_data.address(item, region) for item in old_items}
    old_document = earlier.storage_data if earlier else None
    carried_over = bool(document and old_document and document.text == old_document.text)

    addresses: dict[Storage, Address | None] = {}
    for path, item in source.storage():
        twin = next((old for old in old_items if _same_storage(old, item)), None)
        address = given.address(item, region)
        # A record that is matched by its directory alone may be of what was there before.
        by_directory = address and address.ids != (item.existing_id,)
        if by_directory and (carried_over or address in before.values()):
            address = None
        try:
            addresses[item] = address or (before[twin] if twin else None) or _look_up(site, item)
        except Fault as fault:
            addresses[item] = None
            if not old_config or (twin and twin.directory == item.directory):
                continue
            if isinstance(fault, PassingFault):
                raise
            code = "storage_unknown" if item.existing_id else "needs_provisioning"
            message = f"{fault}; it must exist first, and --storage-data can say where it is"
            raise Refused.because([source.tree.finding(path, code, message)]) from None
    if all(given.address(item, config.region) == found for item, found in addresses.items()):
        return document
    return write_storage_data(addresses)


def _readable(earlier: Inputs | None) -> tuple[Config | None, StorageData]:
    config, data = None, StorageData()
    if earlier:
        with suppress(Refused):
            config = read_source(earlier.config).config
            data = read_storage_data(earlier.storage_data)
    return config, data


def _same_storage(old: Storage, new: Storage) -> bool:
    if (old.storage_type, old.raid) != (new.storage_type, new.raid):
        return False
    if new.existing_id:
        return old.existing_id == new.existing_id or (_lacks_id(old) and old.name == new.name)
    return old.name == new.name and (_lacks_id(new) or not old.existing_id)


def _lacks_id(item: Storage) -> bool:
    """The head-node form leaves out a file cache's id."""
    return item.storage_type == "FileCache" and not item.existing_id


def _look_up(site: Site, item: Storage) -> Address | None:
    if _lacks_id(item):
        return None
    ids = (item.existing_id,) if item.existing_id and not item.raid else _created_ids(site, item)
    if not ids or item.storage_type not in FSX_KINDS:
        return Address(ids) if ids else None
    found = aws.fsx_address(site, ids[0])
    if found.kind != FSX_KINDS[item.storage_type]:
        raise Fault("wrong_storage_type", f"{ids[0]} is {found.kind}, not {item.storage_type}")
    return Address(ids, found.dns_name, found.path)


def _created_ids(site: Site, item: Storage) -> tuple[str, ...]:
    """ParallelCluster names a stack's storage after its type and a digest of its `Name`."""
    digest = hashlib.sha1(item.name.encode(), usedforsecurity=False).hexdigest()[:16].capitalize()
    if item.raid:
        names = [f"RAID{digest}Volume{index}" for index in range(item.raid.number_of_volumes)]
    else:
        names = [f"{str(item.storage_type)[:3].upper()}{digest}"]
    ids = tuple(filter(None, (aws.stack_resource(site, name) for name in names)))
    return ids if len(ids) == len(names) else ()
