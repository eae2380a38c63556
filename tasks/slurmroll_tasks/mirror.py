"""Copies what the journal and the cluster say into Redis, for callers who see only that."""

from slurmroll.head_node import HeadNode
from slurmroll.revision import Inputs
from slurmroll.rollout.model import Rollout
from slurmroll.store.board import Board
from slurmroll.updates.configs import holds_password


def mirror_cluster(head: HeadNode, board: Board, *, controller_answers: bool = False) -> None:
    stored, mirrored = set(head.journal.revision_numbers()), board.mirrored_revisions()
    if stored != mirrored:
        missing = filter(None, map(head.journal.revision, stored - mirrored))
        board.mirror_revisions(
            [(new.entry, _if_shareable(new.inputs)) for new in missing], mirrored - stored
        )
    board.publish_facts(head.facts(controller_answers=controller_answers))


def _if_shareable(inputs: Inputs | None) -> Inputs | None:
    """An adopted ParallelCluster file may hold a password. The other dialects seal theirs."""
    is_secret = inputs and inputs.cluster_yaml and holds_password(inputs.config)
    return None if is_secret else inputs


def is_mirrored(board: Board, rollout: Rollout) -> bool:
    return board.mirrored_rollout(rollout.update_id) == rollout.status()


def mirror_rollout(head: HeadNode, board: Board, rollout: Rollout) -> None:
    """A finished rollout leaves the journal once Redis has its result."""
    board.mirror_rollout(rollout.update_id, rollout.status())
    if rollout.is_done:
        head.journal.remove_rollout(rollout.update_id)
