# Enough one-core jobs to fill the pool at once. They run from 20 to 100 minutes.
Owner = "ann"
_condor_RESOURCE_COUNT = 80
RequestCpus = 1
RequestMemory = 2000
Requirements = true
SimulatedRunTime = 1200 + random(4800)

# Then another every 56 seconds, which is as much as the pool can do.
Owner = "ann"
_condor_RESOURCE_COUNT = 100000
RequestCpus = 1
RequestMemory = 2000
Requirements = true
SimulatedRunTime = 1200 + random(4800)
SimulatedArrivalInterval = 56

# After an hour, and then every six, a two-hour job for a whole machine.
Owner = "bob"
_condor_RESOURCE_COUNT = 1000
RequestCpus = 16
RequestMemory = 32000
Requirements = true
SimulatedRunTime = 7200
QDate = time() + 3600
SimulatedArrivalInterval = 21600
