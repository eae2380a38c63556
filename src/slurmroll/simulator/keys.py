"""The keys that slurm.conf takes, in lower case."""


def _keys(names: str) -> frozenset[str]:
    return frozenset(names.lower().split())


_SETTINGS = _keys("""
    AccountingStorageBackupHost AccountingStorageEnforce AccountingStorageExternalHost
    AccountingStorageHost AccountingStorageParameters AccountingStoragePass
    AccountingStoragePort AccountingStorageTRES AccountingStorageType AccountingStorageUser
    AccountingStoreFlags AcctGatherEnergyType AcctGatherFilesystemType AcctGatherInfinibandType
    AcctGatherInterconnectType AcctGatherNodeFreq AcctGatherProfileType AllowSpecResourcesUsage
    AuthAltParameters AuthAltTypes AuthInfo AuthType BackupAddr BackupController
    BatchStartTimeout BcastExclude BcastParameters BurstBufferParameters BurstBufferType
    CliFilterPlugins ClusterName CommunicationParameters CompleteWait ControlAddr ControlMachine
    CoreSpecPlugin CpuFreqDef CpuFreqGovernors CredType CryptoType DebugFlags DefCpuPerGPU
    DefMemPerCPU DefMemPerGPU DefMemPerNode DependencyParameters DisableRootJobs EioTimeout
    EnforcePartLimits Epilog EpilogMsgTime EpilogSlurmctld ExtSensorsFreq ExtSensorsType
    FairShareDampeningFactor FederationParameters FirstJobId GetEnvTimeout GpuFreqDef GresTypes
    GroupUpdateForce GroupUpdateTime HealthCheckInterval HealthCheckNodeState HealthCheckProgram
    InactiveLimit InteractiveStepOptions JobAcctGatherFrequency JobAcctGatherParams
    JobAcctGatherType JobCompHost JobCompLoc JobCompParams JobCompPass JobCompPort JobCompType
    JobCompUser JobContainerType JobCredentialPrivateKey JobCredentialPublicCertificate
    JobFileAppend JobRequeue JobSubmitPlugins KeepAliveTime KillOnBadExit KillWait
    LaunchParameters LaunchType Licenses LogTimeFormat MailDomain MailProg MaxArraySize
    MaxDBDMsgs MaxJobCount MaxJobId MaxMemPerCPU MaxMemPerNode MaxNodeCount MaxStepCount
    MaxTasksPerNode MCSParameters MCSPlugin MessageTimeout MinJobAge MpiDefault MpiParams
    NodeFeaturesPlugins OverTimeLimit PluginDir PlugStackConfig PowerParameters PowerPlugin
    PreemptExemptTime PreemptMode PreemptType PrEpParameters PrEpPlugins PriorityCalcPeriod
    PriorityDecayHalfLife PriorityFavorSmall PriorityFlags PriorityMaxAge PriorityParameters
    PrioritySiteFactorParameters PrioritySiteFactorPlugin PriorityType PriorityUsageResetPeriod
    PriorityWeightAge PriorityWeightAssoc PriorityWeightFairshare PriorityWeightJobSize
    PriorityWeightPartition PriorityWeightQOS PriorityWeightTRES PrivateData ProctrackType
    Prolog PrologEpilogTimeout PrologFlags PrologSlurmctld PropagatePrioProcess
    PropagateResourceLimits PropagateResourceLimitsExcept RebootProgram ReconfigFlags
    RequeueExit RequeueExitHold ResumeFailProgram ResumeProgram ResumeRate ResumeTimeout
    ResvEpilog ResvOverRun ResvProlog ReturnToService RoutePlugin SbcastParameters
    SchedulerParameters SchedulerTimeSlice SchedulerType ScronParameters SelectType
    SelectTypeParameters SlurmctldAddr SlurmctldDebug SlurmctldHost SlurmctldLogFile
    SlurmctldParameters SlurmctldPidFile SlurmctldPlugstack SlurmctldPort
    SlurmctldPrimaryOffProg SlurmctldPrimaryOnProg SlurmctldSyslogDebug SlurmctldTimeout
    SlurmdDebug SlurmdLogFile SlurmdParameters SlurmdPidFile SlurmdPort SlurmdSpoolDir
    SlurmdSyslogDebug SlurmdTimeout SlurmdUser SlurmSchedLogFile SlurmSchedLogLevel SlurmUser
    SrunEpilog SrunPortRange SrunProlog StateSaveLocation SuspendExcNodes SuspendExcParts
    SuspendProgram SuspendRate SuspendTime SuspendTimeout SwitchParameters SwitchType TaskEpilog
    TaskPlugin TaskPluginParam TaskProlog TCPTimeout TmpFS TopologyParam TopologyPlugin
    TrackWCKey TreeWidth UnkillableStepProgram UnkillableStepTimeout UsePAM VSizeFactor WaitTime
    X11Parameters
""")
_NODE = _keys("""
    BcastAddr Boards CoreSpecCount CoresPerSocket CpuBind CPUs CpuSpecList Feature Features Gres
    MemSpecLimit NodeAddr NodeHostname NodeName Port Procs RealMemory Reason Sockets
    SocketsPerBoard State ThreadsPerCore TmpDisk TRESWeights Weight
""")
_PARTITION = _keys("""
    AllocNodes AllowAccounts AllowGroups AllowQos Alternate CpuBind Default DefaultTime
    DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode DenyAccounts DenyQos DisableRootJobs
    ExclusiveUser GraceTime Hidden LLN MaxCPUsPerNode MaxMemPerCPU MaxMemPerNode MaxNodes
    MaxTime MinNodes Nodes OverSubscribe OverTimeLimit PartitionName PreemptMode Priority
    PriorityJobFactor PriorityTier QOS ReqResv ResumeTimeout RootOnly SelectTypeParameters
    Shared State SuspendTime SuspendTimeout TRESBillingWeights
""")
NUMERIC = _keys("""
    AccountingStoragePort AcctGatherNodeFreq BatchStartTimeout Boards CompleteWait CoreSpecCount
    CoresPerSocket CPUs DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode EioTimeout
    EpilogMsgTime ExtSensorsFreq FairShareDampeningFactor FirstJobId GetEnvTimeout GraceTime
    GroupUpdateForce GroupUpdateTime HealthCheckInterval InactiveLimit JobCompPort JobFileAppend
    JobRequeue KeepAliveTime KillOnBadExit KillWait MaxArraySize MaxCPUsPerNode MaxDBDMsgs
    MaxJobCount MaxJobId MaxMemPerCPU MaxMemPerNode MaxNodeCount MaxNodes MaxStepCount
    MaxTasksPerNode MemSpecLimit MessageTimeout MinJobAge MinNodes OverTimeLimit Priority
    PriorityJobFactor PriorityTier PriorityWeightAge PriorityWeightAssoc PriorityWeightFairshare
    PriorityWeightJobSize PriorityWeightPartition PriorityWeightQOS Procs PrologEpilogTimeout
    PropagatePrioProcess RealMemory ResumeRate ResumeTimeout ResvOverRun ReturnToService
    SchedulerTimeSlice SlurmctldTimeout SlurmdPort SlurmdTimeout SlurmSchedLogLevel Sockets
    SocketsPerBoard SuspendRate SuspendTimeout TCPTimeout ThreadsPerCore TmpDisk TreeWidth
    UnkillableStepTimeout VSizeFactor WaitTime Weight
""")
DURATIONS = _keys("DefaultTime MaxTime PreemptExemptTime PriorityDecayHalfLife PriorityMaxAge")

_BY_LINE_KIND = {
    "nodename": _NODE,
    "partitionname": _PARTITION,
    "nodeset": _keys("NodeSet Nodes Feature"),
    "downnodes": _keys("DownNodes Reason State"),
}
_ADDED_BY_24_11 = {
    _SETTINGS: _keys("""
        CertmgrParameters CertmgrType DataParserParameters HashPlugin MaxBatchRequeue
        PreemptParameters SuspendExcStates TLSParameters TLSType
    """),
    _NODE: _keys("RestrictedCoresPerGPU"),
    _PARTITION: _keys("ExclusiveTopo MaxCPUsPerSocket PowerDownOnIdle"),
}


def is_known(key: str, line_kind: str, modern: bool) -> bool:
    known = _BY_LINE_KIND.get(line_kind, _SETTINGS)
    return key in known or (modern and key in _ADDED_BY_24_11.get(known, ()))
