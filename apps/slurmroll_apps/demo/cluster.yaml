# A ParallelCluster configuration. The ids are made up.
Region: eu-west-1
Image:
  Os: ubuntu2204
HeadNode:
  InstanceType: c5.xlarge
  Networking:
    SubnetId: subnet-0a1b2c3d4e5f60001
Scheduling:
  Scheduler: slurm
  SlurmSettings:
    QueueUpdateStrategy: DRAIN
    CustomSlurmSettings:
      - MaxJobCount: 20000
  SlurmQueues:
    - Name: cpu
      Networking:
        SubnetIds:
          - subnet-0a1b2c3d4e5f60002
      CustomSlurmSettings:
        MaxTime: 12:00:00
      ComputeResources:
        - Name: small
          InstanceType: c5.xlarge
          MinCount: 2
          MaxCount: 8
