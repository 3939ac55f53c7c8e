name: a map becomes a list in all three sections
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {day_of_week: "7", duration: "4", frequency: weekly, hour_of_day: "22"}}
    initProvider: {updates: {day_of_week: "7", duration: "4", frequency: weekly, hour_of_day: "22"}}
  status:
    atProvider: {updates: {day_of_week: "7", duration: "4", frequency: weekly, hour_of_day: "22"}}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: [{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]}
    initProvider: {updates: [{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]}
  status:
    atProvider: {updates: [{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]}
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: note, says: 'Write `updates: [{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]`'}
  - {rule: updates-list, path: spec.initProvider.updates, severity: note, says: 'list of one'}
  - {rule: updates-list, path: status.atProvider.updates, severity: note, says: 'list of one'}
---
name: camelCase, day names, numbers and letter case
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: PostgreSQLv2
  spec:
    forProvider: {updates: {dayOfWeek: Sunday, duration: 4.0, frequency: WEEKLY, hourOfDay: "22", hour_of_day: 22}}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: PostgreSQLv2
  spec:
    forProvider: {updates: [{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]}
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: note, says: '[{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]'}
---
name: a list is left alone
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: [{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]}
expected: unchanged
findings: []
---
name: a half-converted list is finished
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: [{day_of_week: "7", duration: "4", frequency: weekly, hour_of_day: "22"}]}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: [{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]}
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: note, says: 'members are typed'}
---
name: an empty map becomes no field
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {}}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {}
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: note, says: 'Delete the empty `updates`'}
---
name: a window that lacks members
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {hour_of_day: "0"}}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: [{hourOfDay: 0}]}
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: note, says: 'hourOfDay: 0'}
  - {rule: updates-list, path: spec.forProvider.updates, severity: warning, says: 'Add dayOfWeek, duration, frequency'}
---
name: an unknown key
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {day_of_wek: "7"}}
expected: unchanged
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: error, says: 'unknown key day_of_wek. Use only dayOfWeek, duration, frequency, hourOfDay'}
---
name: an unknown key in a list
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: [{hourOfDy: 1}]}
expected: unchanged
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: error, says: 'unknown key hourOfDy'}
---
name: two spellings that disagree
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {day_of_week: "7", dayOfWeek: monday}}
expected: unchanged
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: error, says: 'spells dayOfWeek twice, as 7 and as 1'}
---
name: day zero
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {day_of_week: "0"}}
expected: unchanged
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: error, says: 'from 1 to 7 (monday is 1)'}
---
name: hour 24
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {hour_of_day: "24"}}
expected: unchanged
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: error, says: 'from 0 to 23'}
---
name: a fraction
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {duration: "1.5"}}
expected: unchanged
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: error, says: 'a whole number'}
---
name: an unknown frequency
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {frequency: daily}}
expected: unchanged
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: error, says: 'Write weekly'}
---
name: a scalar
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: sunday}
expected: unchanged
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: error, says: 'neither a list nor a map'}
---
name: two windows
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: [{duration: 1}, {duration: 2}]}
expected: unchanged
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: error, says: 'has 2 entries'}
---
name: a monthly map needs a decision
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {frequency: monthly, week_of_month: "2"}}
expected: unchanged
findings:
  - {rule: monthly-window, path: spec.forProvider.updates, severity: error, says: '--accept monthly-window'}
---
name: an observation is not held to the limits
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  status:
    atProvider: {updates: {day_of_week: "0", frequency: monthly}}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  status:
    atProvider: {updates: [{dayOfWeek: 0, frequency: monthly}]}
findings:
  - {rule: updates-list, path: status.atProvider.updates, severity: note, says: 'list of one'}
---
name: vpcNat11
input:
  apiVersion: networking.linode.upbound.io/v1alpha1
  kind: IP
  status:
    atProvider: {vpcNat11: {address: 10.0.0.2, subnet_id: "12", vpcId: "34"}}
expected:
  apiVersion: networking.linode.upbound.io/v1alpha1
  kind: IP
  status:
    atProvider: {vpcNat11: [{address: 10.0.0.2, subnetId: 12, vpcId: 34}]}
findings:
  - {rule: vpc-nat-list, path: status.atProvider.vpcNat11, severity: note, says: 'subnetId: 12'}
---
name: the instance group has an IP too
input:
  apiVersion: instance.linode.upbound.io/v1alpha1
  kind: IP
  status:
    atProvider: {vpcNat11: {subnet_id: "12"}}
expected: unchanged
findings: []
---
name: backward, a list becomes snake_case strings
direction: backward
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: [{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {day_of_week: "7", duration: "4", frequency: weekly, hour_of_day: "22"}}
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: note, says: 'day_of_week: "7"'}
---
name: backward, a map keeps its keys and holds only strings
direction: backward
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {dayOfWeek: 7, anything: x}}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {dayOfWeek: "7", anything: x}}
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: note, says: 'dayOfWeek: "7"'}
---
name: backward, a nested value is refused
direction: backward
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {updates: {duration: [4]}}
expected: unchanged
findings:
  - {rule: updates-list, path: spec.forProvider.updates, severity: error, says: 'is not a string'}
---
name: backward, vpcNat11
direction: backward
input:
  apiVersion: networking.linode.upbound.io/v1alpha1
  kind: IP
  status:
    atProvider: {vpcNat11: [{address: 10.0.0.2, subnetId: 12}]}
expected:
  apiVersion: networking.linode.upbound.io/v1alpha1
  kind: IP
  status:
    atProvider: {vpcNat11: {address: 10.0.0.2, subnet_id: "12"}}
findings:
  - {rule: vpc-nat-list, path: status.atProvider.vpcNat11, severity: note, says: 'earlier form'}
---
name: a private network goes into a list
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {privateNetwork: {subnetId: 1, vpcId: 2}}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {privateNetwork: [{subnetId: 1, vpcId: 2}]}
findings:
  - {rule: private-network, path: spec.forProvider.privateNetwork, severity: note, says: 'Write `privateNetwork: [{subnetId: 1, vpcId: 2}]`'}
