"""The scratch controller's copy of a candidate, with nothing in it that could act.

Every line is written afresh from its parsed pairs, so Slurm reads no key that was not seen here.
"""

import os
import pwd
import secrets
from collections.abc import Iterator

from slurmroll.rehearsal import keys
from slurmroll.rehearsal.candidate import GRES_CONF, SLURM_CONF, Candidate, is_record
from slurmroll.rehearsal.sandbox import MUNGE_SOCKET, SCRATCH
from slurmroll.slurm.syntax import Line, format_pairs

Pairs = list[tuple[str, str]]

_DROPPED = {
    *keys.AUTHENTICATION,
    *keys.CONTROLLER_FILES,
    *keys.CONTROLLER_HOSTS,
    *("controladdr", "backupcontroller", "backupaddr", "slurmctldaddr", "slurmuser"),
    *("statesavelocation", "plugindir", "plugstackconfig", "accountingstorageexternalhost"),
}
# Slurm rejects these without slurmdbd, which the scratch controller never has.
_NEED_SLURMDBD = {
    *("accountingstorageenforce", "accountingstoragetres", "accountingstoreflags"),
    *("priorityweighttres", "priorityweightfairshare", "trackwckey"),
    *("qos", "allowqos", "denyqos", "allowaccounts", "denyaccounts", "tresbillingweights"),
}
_LOG_LEVELS = {"quiet", "fatal", "verbose", "debug", "debug2", "debug3", "debug4", "debug5"}
_STATES_WITH_ADDRESS = {"unknown", "idle", "down", "drain", "fail", "failing"}


def disarm(candidate: Candidate, live: Candidate, *, own_munged: bool = False) -> dict[str, bytes]:
    """The scratch files by name. Line N of each stands for item N - 1 of the candidate's."""
    contact = _contact(candidate, live)
    if own_munged:
        contact = [*_without({"authinfo"}, contact), ("AuthInfo", f"socket={MUNGE_SOCKET}")]
    private = [
        ("StateSaveLocation", f"{SCRATCH}/state"),
        ("SlurmctldPidFile", f"{SCRATCH}/pid"),  # a starting slurmctld kills whoever holds it
        ("SlurmctldLogFile", f"{SCRATCH}/log"),
    ]
    port = [(s.key, s.value) for s in candidate.settings() if s.name == "slurmctldport"]
    files = {name: [list(line.pairs) for line in lines] for name, lines in candidate.files.items()}
    files[SLURM_CONF] = [*_harmless_lines(candidate), *([pair] for pair in contact + private)]
    files["client.conf"] = [[pair] for pair in [("ClusterName", "scratch"), *contact, *port]]
    # Slurm reads it again for each cloud node, so an empty one is left out.
    if gres := files.pop(GRES_CONF, None):
        # AutoDetect would load a vendor's library.
        files[GRES_CONF] = [_without({"autodetect"}, pairs) for pairs in gres]
    texts = {name: "".join(f"{format_pairs(p)}\n" for p in rows) for name, rows in files.items()}
    return {
        **{name: text.encode(errors="surrogateescape") for name, text in texts.items()},
        "slurm.key": secrets.token_bytes(1024),  # for auth/slurm or munged, and any will do
    }


def _contact(candidate: Candidate, live: Candidate) -> Pairs:
    """From the live files, since those are the administrator's and known to work."""
    authenticating = live if SLURM_CONF in live.files else candidate
    return [
        *((s.key, s.value) for s in live.settings() if s.name == "plugindir"),
        *((s.key, s.value) for s in authenticating.settings() if s.name in keys.AUTHENTICATION),
        ("SlurmctldHost", "localhost"),
        ("SlurmUser", pwd.getpwuid(os.geteuid()).pw_name),
    ]


def _harmless_lines(candidate: Candidate) -> Iterator[Pairs]:
    accounting = candidate.value("accountingstoragetype").endswith("slurmdbd")
    default_state = "unknown"
    for line in candidate.files[SLURM_CONF]:
        pairs = list(line.pairs) if is_record(line) else list(_harmless_settings(line))
        if line.kind == "nodename":
            state = {key.lower(): value.lower() for key, value in pairs}.get("state", default_state)
            if pairs[0][1].upper() == "DEFAULT":
                default_state = state
            elif state in _STATES_WITH_ADDRESS:
                # With no DNS to be reached, Slurm would spend seconds on each node's address.
                pairs = [*_without({"state"}, pairs), ("State", "FUTURE")]
        yield _without(_NEED_SLURMDBD, pairs) if accounting else pairs


def _harmless_settings(line: Line) -> Iterator[tuple[str, str]]:
    for key, value in line.pairs:
        name = key.lower()
        if name in keys.CONTROLLER_PROGRAMS or name in keys.NODE_PROGRAMS:
            yield key, "/bin/true"
        elif name == "slurmctlddebug" and value.lower() in _LOG_LEVELS:
            yield key, "info"
        elif name in _DROPPED:
            continue
        # "None" is kept, so that Slurm can say if it does not know the key.
        elif name not in keys.OTHER_PLUGINS or value == f"{keys.OTHER_PLUGINS[name]}/none":
            yield key, value


def _without(names: set[str], pairs: Pairs) -> Pairs:
    return [(key, value) for key, value in pairs if key.lower() not in names]
