# Four equal machines, at 08:00 UTC on 15 January 2027.
[ Name = "slot1@node1"; Machine = "node1"; Cpus = 16; Memory = 64000; MyCurrentTime = 1800000000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@node2"; Machine = "node2"; Cpus = 16; Memory = 64000; MyCurrentTime = 1800000000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@node3"; Machine = "node3"; Cpus = 16; Memory = 64000; MyCurrentTime = 1800000000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
[ Name = "slot1@node4"; Machine = "node4"; Cpus = 16; Memory = 64000; MyCurrentTime = 1800000000;
  PartitionableSlot = true; SlotID = 1; Rank = 0; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory ]
