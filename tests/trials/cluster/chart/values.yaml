size: 0
offset: 0
note: ""
failingHook: false
