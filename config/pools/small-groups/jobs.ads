# Each group has more jobs than it can ever run. They take from 30 to 90 minutes.
[ AccountingGroup = "physics.ann"; _condor_RESOURCE_COUNT = 1000; Requirements = true; SimulatedRunTime = 1800 + random(3600) ]
[ AccountingGroup = "chemistry.bob"; _condor_RESOURCE_COUNT = 1000; Requirements = true; SimulatedRunTime = 1800 + random(3600) ]
[ AccountingGroup = "biology.cy"; _condor_RESOURCE_COUNT = 1000; Requirements = true; SimulatedRunTime = 1800 + random(3600) ]
[ AccountingGroup = "history.di"; _condor_RESOURCE_COUNT = 1000; Requirements = true; SimulatedRunTime = 1800 + random(3600) ]
