# Eight static slots.
[ Name = "slot1@node"; SlotID = 1; Cpus = 1; Memory = 2000; Rank = 0; Requirements = true ]
[ Name = "slot2@node"; SlotID = 2; Cpus = 1; Memory = 2000; Rank = 0; Requirements = true ]
[ Name = "slot3@node"; SlotID = 3; Cpus = 1; Memory = 2000; Rank = 0; Requirements = true ]
[ Name = "slot4@node"; SlotID = 4; Cpus = 1; Memory = 2000; Rank = 0; Requirements = true ]
[ Name = "slot5@node"; SlotID = 5; Cpus = 1; Memory = 2000; Rank = 0; Requirements = true ]
[ Name = "slot6@node"; SlotID = 6; Cpus = 1; Memory = 2000; Rank = 0; Requirements = true ]
[ Name = "slot7@node"; SlotID = 7; Cpus = 1; Memory = 2000; Rank = 0; Requirements = true ]
[ Name = "slot8@node"; SlotID = 8; Cpus = 1; Memory = 2000; Rank = 0; Requirements = true ]
