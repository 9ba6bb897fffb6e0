# The machines with a SimulatedWakeTime of -1 never wake.
[ Name = "slot1@big"; Cpus = 16; Memory = 64000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@a1"; Rack = "a"; Offline = true; SimulatedWakeTime = -1; Cpus = 8; Memory = 16000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@a2"; Rack = "a"; Offline = true; SimulatedWakeTime = 240; Cpus = 8; Memory = 32000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@a3"; Rack = "a"; Offline = true; SimulatedWakeTime = 240; Cpus = 8; Memory = 32000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@a4"; Rack = "a"; Offline = true; SimulatedWakeTime = 240; Cpus = 8; Memory = 32000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@b1"; Rack = "b"; Offline = true; SimulatedWakeTime = -1; Cpus = 8; Memory = 16000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@b2"; Rack = "b"; Offline = true; SimulatedWakeTime = 240; Cpus = 8; Memory = 32000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@b3"; Rack = "b"; Offline = true; SimulatedWakeTime = 240; Cpus = 8; Memory = 32000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@b4"; Rack = "b"; Offline = true; SimulatedWakeTime = 240; Cpus = 8; Memory = 32000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
