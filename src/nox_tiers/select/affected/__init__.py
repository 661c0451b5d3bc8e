"""`--affected`: a quick guess at which tests an edit can change.

recording, programs -> record    what each test depended on, from the observer's log
changes                          which files differ from the record
outline -> code                  which functions an edit to a Python file reaches
rules                            which tests all of that reaches, and why
session                          these in their order, for one run
"""
