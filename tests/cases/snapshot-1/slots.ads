ConsumptionCpus = quantize(target.RequestCpus,{ 1 })
ConsumptionDisk = quantize(target.RequestDisk,{ 1024 })
ConsumptionMemory = TARGET.RequestMemory
Cpus = 4
Disk = 12064562
MachineResources = "Cpus Memory Disk Swap"
Memory = 400
MyType = "Machine"
Name = "slot1@localhost"
NumClaims = 4
PartitionableSlot = true
Rank = 0.0
Requirements = time() == 1798218977 && TARGET.RequestCpus <= Cpus
SlotID = 1
SlotWeight = Cpus
StartdIpAddr = "<192.0.2.1:9618?sock=startd>"
State = "Unclaimed"

ConsumptionCpus = quantize(target.RequestCpus,{ 1 })
ConsumptionDisk = quantize(target.RequestDisk,{ 1024 })
ConsumptionMemory = TARGET.RequestMemory
Cpus = 4
Disk = 12064562
MachineResources = "Cpus Memory Disk Swap"
Memory = 400
MyType = "Machine"
Name = "slot2@localhost"
NumClaims = 4
PartitionableSlot = true
Rank = 0.0
Requirements = time() == 1798218977 && TARGET.RequestCpus <= Cpus
SlotID = 2
SlotWeight = Cpus
StartdIpAddr = "<192.0.2.1:9618?sock=startd>"
State = "Unclaimed"

Cpus = 2
Disk = 12064562
MachineResources = "Cpus Memory Disk Swap"
Memory = 200
MyType = "Machine"
Name = "slot3@localhost"
PartitionableSlot = true
Rank = 0.0
Requirements = time() == 1798218977 && TARGET.RequestCpus <= Cpus
SlotID = 3
SlotWeight = Cpus
StartdIpAddr = "<192.0.2.1:9618?sock=startd>"
State = "Unclaimed"

