Dry-Run job(s)
ClusterId=1
Cmd="train"
Owner=undefined
JobUniverse=5
AccountingGroup="physics.di"
RequestCpus=1
RequestGPUs=1
RequestMemory=4000
Requirements=(TARGET.Memory >= RequestMemory) && (TARGET.GPUs >= RequestGPUs)
ProcId=0
JobStatus=1
.
ProcId=1
JobStatus=1
.
ProcId=2
JobStatus=1
.
ProcId=3
JobStatus=1
.
ProcId=4
JobStatus=1
.
5 job(s) dry-run to cluster 1.
