# Each takes from 30 to 90 minutes. Ann's jobs for the cores and for the GPUs are on two access points.
[ Owner = "ann"; ScheddName = "ap1"; _condor_RESOURCE_COUNT = 1000; RequestCpus = 16; Requirements = TARGET.Cpus >= 16; SimulatedRunTime = 1800 + random(3600) ]
[ Owner = "ann"; ScheddName = "ap2"; _condor_RESOURCE_COUNT = 1000; RequestGPUs = 1; Requirements = TARGET.GPUs >= 1; SimulatedRunTime = 1800 + random(3600) ]
[ Owner = "bob"; ScheddName = "ap2"; _condor_RESOURCE_COUNT = 1000; RequestGPUs = 1; Requirements = TARGET.GPUs >= 1; SimulatedRunTime = 1800 + random(3600) ]
