"""`--affected` and `--watch`: running only the tests that an edit can change.

journals -> record      what each test did, as the recorder in `inside/` saw it
outline -> changes      what is different now, down to the function
facts -> selection      which tests those differences reach
"""
