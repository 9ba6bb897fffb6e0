# One machine with two models of GPU.
Name = "slot1@gpu.example.org"
PartitionableSlot = true
State = "Unclaimed"
MachineResources = "Cpus Memory GPUs"
Cpus = 8
Memory = 64000
GPUs = 4
AssignedGPUs = "GPU-0,GPU-1,GPU-2,GPU-3"
AvailableGPUs = { GPUs_GPU_0, GPUs_GPU_1, GPUs_GPU_2, GPUs_GPU_3 }
GPUs_GPU_0 = [ Id = "GPU-0"; DeviceName = "T4"; Capability = 7.5 ]
GPUs_GPU_1 = [ Id = "GPU-1"; DeviceName = "T4"; Capability = 7.5 ]
GPUs_GPU_2 = [ Id = "GPU-2"; DeviceName = "A100"; Capability = 8.0 ]
GPUs_GPU_3 = [ Id = "GPU-3"; DeviceName = "A100"; Capability = 8.0 ]
Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestGPUs <= GPUs
