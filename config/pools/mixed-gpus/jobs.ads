# Four jobs that need an A100.
Owner = "ann"
_condor_RESOURCE_COUNT = 4
RequestCpus = 1
RequestMemory = 4000
RequestGPUs = 1
RequireGPUs = Capability >= 8.0
Requirements = countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs

# Two jobs that take any GPU.
Owner = "bob"
_condor_RESOURCE_COUNT = 2
RequestCpus = 1
RequestMemory = 4000
RequestGPUs = 1
Requirements = TARGET.GPUs >= RequestGPUs
