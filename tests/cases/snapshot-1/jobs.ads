AccountingGroup = "ann"
ClusterId = 1
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 0
QDate = 1798218973
RequestCpus = 1
RequestDisk = 1
RequestMemory = 1
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "localhost"
Submitter = "ann@localdomain"
Team = "red"

AccountingGroup = "ann"
ClusterId = 1
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 1
QDate = 1798218973
RequestCpus = 1
RequestDisk = 1
RequestMemory = 1
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "localhost"
Submitter = "ann@localdomain"
Team = "red"

AccountingGroup = "ann"
ClusterId = 1
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 2
QDate = 1798218973
RequestCpus = 1
RequestDisk = 1
RequestMemory = 1
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "localhost"
Submitter = "ann@localdomain"
Team = "red"

AccountingGroup = "ann"
ClusterId = 2
JobPrio = 5
JobStatus = 1
MyType = "Job"
ProcId = 0
QDate = 1798218974
RequestCpus = 2
RequestDisk = 1
RequestMemory = 1
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "localhost"
Submitter = "ann@localdomain"

AccountingGroup = "cat"
ClusterId = 3
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 0
QDate = 1798218975
RequestCpus = 1
RequestDisk = 1
RequestMemory = 1
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "localhost"
Submitter = "cat@localdomain"
Team = "red"

AccountingGroup = "cat"
ClusterId = 3
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 1
QDate = 1798218975
RequestCpus = 1
RequestDisk = 1
RequestMemory = 1
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "localhost"
Submitter = "cat@localdomain"
Team = "red"

AccountingGroup = "cat"
ClusterId = 3
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 2
QDate = 1798218975
RequestCpus = 1
RequestDisk = 1
RequestMemory = 1
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "localhost"
Submitter = "cat@localdomain"
Team = "red"

AccountingGroup = "cat"
ClusterId = 3
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 3
QDate = 1798218975
RequestCpus = 1
RequestDisk = 1
RequestMemory = 1
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "localhost"
Submitter = "cat@localdomain"
Team = "red"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 0
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 1
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 2
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 3
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 4
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 5
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 6
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 7
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 8
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 9
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 10
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 11
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 12
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 13
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 14
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 15
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 16
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 17
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 100
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 18
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 9000
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 101
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 0
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 1
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 101
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 1
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 1
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

AccountingGroup = "bob"
ClusterId = 101
JobPrio = 0
JobStatus = 1
MyType = "Job"
ProcId = 2
QDate = 1798218974
RequestCpus = 1
RequestDisk = 1
RequestMemory = 1
Requirements = TARGET.Memory >= RequestMemory
ScheddName = "two@"
Submitter = "bob@localdomain"

