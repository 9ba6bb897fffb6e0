[ AccountingGroup = "atlas.ann"; _condor_RESOURCE_COUNT = 100; Requirements = true; Rank = TARGET.GLIDEIN_Site == "East" ]
[ AccountingGroup = "cms.bob"; _condor_RESOURCE_COUNT = 100; Requirements = true; Rank = TARGET.GLIDEIN_Site == "East" ]
