# Four equal machines.
[ Name = "slot1@node1"; Cpus = 16; Memory = 64000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@node2"; Cpus = 16; Memory = 64000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@node3"; Cpus = 16; Memory = 64000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@node4"; Cpus = 16; Memory = 64000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
