# Jobs 1.0 to 1.12. One ad stands for all 13; the output of `condor_q -long` would do as well.
MyType = "Job"
Owner = "alice"
ClusterId = 1
ProcId = 0
_condor_RESOURCE_COUNT = 13
RequestCpus = 1
RequestMemory = 1
RequestDisk = 1
Requirements = TARGET.OpSys == "LINUX" && TARGET.Memory >= RequestMemory && TARGET.Disk >= RequestDisk
Rank = 0.0
