"""Recording what each test depends on, for `--affected`.

`recorder` and its imports load in every Python process of a recording run, before its own code.
So they import next to nothing, and hold their own references to what tests often mock.
"""
