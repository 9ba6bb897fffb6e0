# More one-core jobs than the pool can do in a day. They run from 20 to 100 minutes, and declare two hours.
Owner = "ann"
_condor_RESOURCE_COUNT = 2000
RequestCpus = 1
RequestMemory = 2000
Requirements = true
AllowedExecuteDuration = 7200
SimulatedRunTime = 1200 + random(4800)

# The class's four jobs come at noon, and run for two hours.
Owner = "teacher"
_condor_RESOURCE_COUNT = 4
RequestCpus = 4
RequestMemory = 8000
Requirements = true
SimulatedRunTime = 7200
QDate = time() + 14400
