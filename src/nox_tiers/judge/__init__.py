"""The judge: the one stage that decides a status, and the hints that go with it."""
