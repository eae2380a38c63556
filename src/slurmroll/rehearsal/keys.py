"""The keys of slurm.conf that name a program, a plugin or a path, in lower case."""

CONTROLLER_PROGRAMS = {
    *("resumeprogram", "suspendprogram", "resumefailprogram", "mailprog"),
    *("prologslurmctld", "epilogslurmctld", "resvprolog", "resvepilog"),
    *("slurmctldprimaryonprog", "slurmctldprimaryoffprog"),
}
NODE_PROGRAMS = {
    *("prolog", "epilog", "taskprolog", "taskepilog", "srunprolog", "srunepilog"),
    *("healthcheckprogram", "unkillablestepprogram", "rebootprogram"),
}

# By key, the type of the plugins that it names. The controller uses these only to
# decide things in memory, or does not load them.
HARMLESS_PLUGINS = {
    "schedulertype": "sched",
    "selecttype": "select",
    "prioritytype": "priority",
    "preempttype": "preempt",
    "topologyplugin": "topology",
    "mcsplugin": "mcs",
    "routeplugin": "route",
    "hashplugin": "hash",
    "proctracktype": "proctrack",
    "taskplugin": "task",
}
# These can run scripts, or open devices or connections.
OTHER_PLUGINS = {
    "accountingstoragetype": "accounting_storage",
    "acctgatherenergytype": "acct_gather_energy",
    "acctgatherfilesystemtype": "acct_gather_filesystem",
    "acctgatherinfinibandtype": "acct_gather_interconnect",
    "acctgatherinterconnecttype": "acct_gather_interconnect",
    "acctgatherprofiletype": "acct_gather_profile",
    "authalttypes": "auth",
    "authtype": "auth",
    "burstbuffertype": "burst_buffer",
    "certmgrtype": "certmgr",
    "clifilterplugins": "cli_filter",
    "corespecplugin": "core_spec",
    "credtype": "cred",
    "extsensorstype": "ext_sensors",
    "jobacctgathertype": "jobacct_gather",
    "jobcomptype": "jobcomp",
    "jobcontainertype": "job_container",
    "jobsubmitplugins": "job_submit",
    "launchtype": "launch",
    "mpidefault": "mpi",
    "nodefeaturesplugins": "node_features",
    "powerplugin": "power",
    "prepplugins": "prep",
    "prioritysitefactorplugin": "site_factor",
    "slurmctldplugstack": "slurmctld",
    "switchtype": "switch",
    "tlstype": "tls",
}

CONTROLLER_FILES = {"slurmctldpidfile", "slurmctldlogfile", "slurmschedlogfile"}
CONTROLLER_HOSTS = {"slurmctldhost", "controlmachine"}
AUTHENTICATION = {"authtype", "authinfo", "credtype"}
