# A machine with 16 cores, and the two jobs that fill it.
Name = "slot1@cpu"
PartitionableSlot = true
State = "Unclaimed"
Cpus = 0
TotalSlotCpus = 16
Memory = 32000
TotalSlotMemory = 64000
SlotWeight = Cpus
Requirements = TARGET.RequestCpus <= Cpus

Name = "slot1_1@cpu"
DynamicSlot = true
State = "Claimed"
Cpus = 8
Memory = 16000
SlotWeight = Cpus
Requirements = true
RemoteUser = "bob@example.org"
AccountingGroup = "chemistry.bob@example.org"
ConcurrencyLimits = "matlab"

Name = "slot1_2@cpu"
DynamicSlot = true
State = "Claimed"
Cpus = 8
Memory = 16000
SlotWeight = Cpus
Requirements = true
RemoteUser = "bob@example.org"
AccountingGroup = "chemistry.bob@example.org"
ConcurrencyLimits = "matlab"

# An idle machine with 8 cores and two models of GPU.
Name = "slot1@gpu"
PartitionableSlot = true
State = "Unclaimed"
MachineResources = "Cpus Memory GPUs"
Cpus = 8
Memory = 32000
GPUs = 2
AssignedGPUs = "GPU-0,GPU-1"
AvailableGPUs = { GPUs_GPU_0, GPUs_GPU_1 }
GPUs_GPU_0 = [ Id = "GPU-0"; DeviceName = "T4"; GlobalMemoryMb = 15000 ]
GPUs_GPU_1 = [ Id = "GPU-1"; DeviceName = "A100"; GlobalMemoryMb = 40000 ]
SlotWeight = Cpus
Start = TARGET.RequestGPUs > 0
Requirements = Start && TARGET.RequestCpus <= Cpus
