copies: 2
digest: 953c1786fbd9d5e9
flags:
- place: annotation
  reason: an audit
  scope: all
  since: "2027-01-02T15:18:09.877280803Z"
format: 1
instances:
- name: upgrade-qh1-0
  node: n2
  role: standby
  voter: true
- name: upgrade-qh1-1
  node: n1
  repaired: "2027-01-02T15:18:03.435734627Z"
  role: primary
  voter: true
- name: upgrade-qh1-2
  node: n3
  repaired: "2027-01-02T15:18:03.534158005Z"
  role: standby
  voter: true
lastEvent: "2027-01-02T15:18:07.852797156Z"
operations:
- expires: "2027-01-02T15:21:06Z"
  id: 574242b7f76b6968
  message: switchover upgrade-qh1-0 -> upgrade-qh1-1, operation upgrade-qh1-switchover-myekg98k,
    0.2 s
  name: upgrade-qh1-switchover-myekg98k
  succeeded: true
paused:
  reason: an audit
  scope: all
phase: Ready
primary: upgrade-qh1-1
revision: ebc1f5b6502ae6ee92f738dc4394b3de639f59aa
serving: 3/3
systemID: "7726229905174122521"
term: 2
token: tok-xllsiazg3qkvrm2a
updated: "2027-01-02T15:18:10.387968832Z"
