# Long jobs, of 4 to 10 hours.
Owner = "ann"
_condor_RESOURCE_COUNT = 10000
RequestCpus = 1
RequestMemory = 2000
Requirements = true
AllowedExecuteDuration = 36000
SimulatedRunTime = 14400 + random(21600)

# Short ones, of 20 to 60 minutes.
Owner = "cy"
_condor_RESOURCE_COUNT = 100000
RequestCpus = 1
RequestMemory = 2000
Requirements = true
AllowedExecuteDuration = 3600
SimulatedRunTime = 1200 + random(2400)

# After an hour, and then every twelve, a two-hour job for a whole machine.
Owner = "bob"
_condor_RESOURCE_COUNT = 1000
RequestCpus = 16
RequestMemory = 32000
Requirements = true
AllowedExecuteDuration = 10800
SimulatedRunTime = 7200
QDate = time() + 3600
SimulatedArrivalInterval = 43200
