# A half-hour job every two hours.
Owner = "ann"
_condor_RESOURCE_COUNT = 100
RequestCpus = 1
RequestMemory = 2000
Requirements = true
SimulatedRunTime = 1800
SimulatedArrivalInterval = 7200

# After five hours, a burst that fills the large machine and three more.
Owner = "bob"
_condor_RESOURCE_COUNT = 40
RequestCpus = 1
RequestMemory = 2000
Requirements = true
SimulatedRunTime = 7200
QDate = time() + 18000
