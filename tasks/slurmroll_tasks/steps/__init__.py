"""Each module holds one step: a function from an update to the work still owed."""

from slurmroll.updates.names import Step
from slurmroll_tasks.steps.accounting import accounting
from slurmroll_tasks.steps.attach_storage import attach_storage
from slurmroll_tasks.steps.commit import commit
from slurmroll_tasks.steps.finish import finish
from slurmroll_tasks.steps.generate_configs import generate_configs
from slurmroll_tasks.steps.hosts import restart_slurmd, start_daemons, update_hosts
from slurmroll_tasks.steps.mount_storage import mount_storage
from slurmroll_tasks.steps.munge_key import munge_key
from slurmroll_tasks.steps.prepare import prepare
from slurmroll_tasks.steps.provision import provision
from slurmroll_tasks.steps.reconfigure import reconfigure
from slurmroll_tasks.steps.replace_nodes import replace_nodes
from slurmroll_tasks.steps.restart_slurmctld import restart_slurmctld
from slurmroll_tasks.steps.start_clustermgtd import start_clustermgtd
from slurmroll_tasks.steps.stop_clustermgtd import stop_clustermgtd
from slurmroll_tasks.steps.undo import undo
from slurmroll_tasks.steps.vacate import vacate
from slurmroll_tasks.work import Observe

STEPS: dict[Step, Observe] = {
    Step.PREPARE: prepare,
    Step.ATTACH_STORAGE: attach_storage,
    Step.VACATE: vacate,
    Step.PROVISION: provision,
    Step.STOP_CLUSTERMGTD: stop_clustermgtd,
    Step.MOUNT_STORAGE: mount_storage,
    Step.REPLACE_NODES: replace_nodes,
    Step.GENERATE_CONFIGS: generate_configs,
    Step.MUNGE_KEY: munge_key,
    Step.ACCOUNTING: accounting,
    Step.UPDATE_HOSTS: update_hosts,
    Step.RESTART_SLURMCTLD: restart_slurmctld,
    Step.RESTART_SLURMD: restart_slurmd,
    Step.RECONFIGURE: reconfigure,
    Step.START_DAEMONS: start_daemons,
    Step.COMMIT: commit,
    Step.UNDO: undo,
    Step.START_CLUSTERMGTD: start_clustermgtd,
    Step.FINISH: finish,
}
