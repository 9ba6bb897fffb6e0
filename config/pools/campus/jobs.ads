# Job 1.0 needs a larger GPU than there is.
AccountingGroup = "physics.ann"
RequestCpus = 1
RequestMemory = 4000
RequestGPUs = 1
GPUsMinMemory = 81920
RequireGPUs = GlobalMemoryMb >= GPUsMinMemory
Requirements = TARGET.Memory >= RequestMemory && countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs

# The six jobs of cluster 2 wait for cores.
AccountingGroup = "physics.ann"
_condor_RESOURCE_COUNT = 6
RequestCpus = 4
RequestMemory = 4000
Requirements = TARGET.Memory >= RequestMemory

# Job 3.0 has a free GPU, and waits for a licence.
AccountingGroup = "physics.cy"
RequestCpus = 1
RequestMemory = 4000
RequestGPUs = 1
ConcurrencyLimits = "matlab"
Requirements = TARGET.Memory >= RequestMemory && TARGET.GPUs >= RequestGPUs
