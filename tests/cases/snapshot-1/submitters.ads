IdleJobs = 4
MyType = "Submitter"
Name = "cat@localdomain"
RunningJobs = 0
ScheddIpAddr = "<192.0.2.1:9618?sock=schedd>"
ScheddName = "localhost"
SnapshotJobsPerTurn = 20
SnapshotMaxJobsRunning = 10000
WeightedIdleJobs = 4

IdleJobs = 22
MyType = "Submitter"
Name = "bob@localdomain"
RunningJobs = 0
ScheddIpAddr = "<192.0.2.1:9618?sock=two>"
ScheddName = "two@"
SnapshotJobsPerTurn = 20
SnapshotMaxJobsRunning = 10000
WeightedIdleJobs = 22

IdleJobs = 4
MyType = "Submitter"
Name = "ann@localdomain"
RunningJobs = 0
ScheddIpAddr = "<192.0.2.1:9618?sock=schedd>"
ScheddName = "localhost"
SnapshotJobsPerTurn = 20
SnapshotMaxJobsRunning = 10000
WeightedIdleJobs = 5

