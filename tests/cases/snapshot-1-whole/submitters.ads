AddressV1 = "{[ p=\"primary\"; a=\"127.0.0.1\"; port=41915; n=\"Internet\"; alias=\"localhost\"; spid=\"schedd_25998_fc7e\"; noUDP=true; ], [ p=\"IPv4\"; a=\"127.0.0.1\"; port=41915; n=\"Internet\"; alias=\"localhost\"; spid=\"schedd_25998_fc7e\"; noUDP=true; ]}"
AuthenticatedIdentity = "condor@family"
AuthenticationMethod = "FAMILY"
CondorPlatform = "$CondorPlatform: X86_64-Debian_ $"
CondorVersion = "$CondorVersion: 25.14.1 2026-10-16 PackageID: 25.14.1+dfsg-1 $"
DaemonLastReconfigTime = 1798699761
DaemonStartTime = 1798699761
FlockedJobs = 0
HeldJobs = 0
IdleJobs = 3
JobQueueBirthdate = 1798699761
LastHeardFrom = 1798700333
LocalJobsIdle = 0
LocalJobsRunning = 0
Machine = "localhost"
MyAddress = "<127.0.0.1:41915?addrs=127.0.0.1-41915&alias=localhost&noUDP&sock=schedd_25998_fc7e>"
MyCurrentTime = 1798700333
MyType = "Submitter"
Name = "biology.bob@localdomain"
OCUClaimsBorrowed = 0
OCUClaimsClaimed = 0
OCURunningJobs = 0
OCUWantedJobs = 0
RunningJobs = 0
ScheddIpAddr = "<127.0.0.1:41915?addrs=127.0.0.1-41915&alias=localhost&noUDP&sock=schedd_25998_fc7e>"
ScheddName = "htclab@localhost"
SchedulerJobsIdle = 0
SchedulerJobsRunning = 0
SnapshotJobsPerTurn = 20
SnapshotMaxJobsRunning = 10000
SubmitterTag = ""
UpdateSequenceNumber = 1
UpdatesHistory = "00000000000000000000000000000000"
UpdatesLost = 0
UpdatesSequenced = 0
UpdatesTotal = 1
WantResAd = true
WeightedIdleJobs = 3
WeightedRunningJobs = 0.0

AddressV1 = "{[ p=\"primary\"; a=\"127.0.0.1\"; port=41915; n=\"Internet\"; alias=\"localhost\"; spid=\"schedd_25998_fc7e\"; noUDP=true; ], [ p=\"IPv4\"; a=\"127.0.0.1\"; port=41915; n=\"Internet\"; alias=\"localhost\"; spid=\"schedd_25998_fc7e\"; noUDP=true; ]}"
AuthenticatedIdentity = "condor@family"
AuthenticationMethod = "FAMILY"
CondorPlatform = "$CondorPlatform: X86_64-Debian_ $"
CondorVersion = "$CondorVersion: 25.14.1 2026-10-16 PackageID: 25.14.1+dfsg-1 $"
DaemonLastReconfigTime = 1798699761
DaemonStartTime = 1798699761
FlockedJobs = 0
HeldJobs = 0
IdleJobs = 1
JobQueueBirthdate = 1798699761
LastHeardFrom = 1798700333
LocalJobsIdle = 0
LocalJobsRunning = 0
Machine = "localhost"
MyAddress = "<127.0.0.1:41915?addrs=127.0.0.1-41915&alias=localhost&noUDP&sock=schedd_25998_fc7e>"
MyCurrentTime = 1798700333
MyType = "Submitter"
Name = "physics.ann@localdomain"
OCUClaimsBorrowed = 0
OCUClaimsClaimed = 0
OCURunningJobs = 0
OCUWantedJobs = 0
RunningJobs = 1
ScheddIpAddr = "<127.0.0.1:41915?addrs=127.0.0.1-41915&alias=localhost&noUDP&sock=schedd_25998_fc7e>"
ScheddName = "htclab@localhost"
SchedulerJobsIdle = 0
SchedulerJobsRunning = 0
SnapshotJobsPerTurn = 20
SnapshotMaxJobsRunning = 10000
SubmitterTag = ""
UpdateSequenceNumber = 5
UpdatesHistory = "00000000000000000000000000000000"
UpdatesLost = 0
UpdatesSequenced = 4
UpdatesTotal = 5
WantResAd = true
WeightedIdleJobs = 1
WeightedRunningJobs = 1.0

