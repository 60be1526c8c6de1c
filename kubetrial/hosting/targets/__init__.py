"""Where models are served. Read `interface` first; `kubernetes` and `sagemaker` implement it.

`support` says what a valid file may ask for that a target cannot give.
"""
