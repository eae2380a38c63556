# examples/cluster.yaml as a head node holds it: sorted, typed, with defaults and nulls.
DevSettings: null
HeadNode:
  Dcv: null
  Imds: {Secured: true}
  InstanceType: c5.xlarge
  LocalStorage:
    EphemeralVolume: null
    RootVolume: {DeleteOnTermination: true, Encrypted: true, Iops: 3000, Size: null, Throughput: 125, VolumeType: gp3}
  Networking: {ElasticIp: null, SubnetId: subnet-0a1b2c3d4e5f60001}
  Ssh: {AllowedIps: 0.0.0.0/0, KeyName: null}
Image: {CustomAmi: null, Os: ubuntu2204}
Imds: {ImdsSupport: v2.0}
Monitoring:
  DetailedMonitoring: false
  Logs: {CloudWatch: {DeletionPolicy: Retain, Enabled: true, RetentionInDays: 180}}
Region: null
Scheduling:
  ScalingStrategy: all-or-nothing
  Scheduler: slurm
  SlurmQueues:
  - CapacityType: ONDEMAND
    ComputeResources:
    - CustomSlurmSettings: {}
      DisableSimultaneousMultithreading: false
      DynamicNodePriority: 1000
      Efa: {Enabled: false, GdrSupport: false}
      InstanceType: c5.xlarge
      MaxCount: 8
      MinCount: 2
      Name: small
      SpotPrice: null
      StaticNodePriority: 1
    CustomSlurmSettings: {MaxTime: 43200}
    Iam: {AdditionalIamPolicies: [], InstanceProfile: null}
    Name: cpu
    Networking:
      PlacementGroup: {Enabled: null, Id: null, Name: null}
      SubnetIds: [subnet-0a1b2c3d4e5f60002]
  - CapacityType: ONDEMAND
    ComputeResources:
    - DisableSimultaneousMultithreading: false
      Efa: {Enabled: false, GdrSupport: false}
      InstanceType: g4dn.xlarge
      MaxCount: 4
      MinCount: 0
      Name: t4
    Name: gpu
    Networking:
      SubnetIds: [subnet-0a1b2c3d4e5f60002]
  SlurmSettings:
    CustomSlurmSettings:
    - MaxJobCount: 20000
    Database: null
    Dns: {DisableManagedDns: false, HostedZoneId: null, UseEc2Hostnames: false}
    EnableMemoryBasedScheduling: false
    QueueUpdateStrategy: DRAIN
    ScaledownIdletime: 10
SharedStorage: null
Tags:
- {Key: 'parallelcluster:version', Value: 3.7.2}
