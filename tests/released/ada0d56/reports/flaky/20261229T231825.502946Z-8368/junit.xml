<?xml version='1.0' encoding='utf-8'?>
<testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="0" skipped="0" tests="1" time="0.240" timestamp="2026-12-29T23:18:28.771861+00:00"><testcase classname="flaky.test_flaky" name="test_passes_the_second_time" time="0.002"><flakyFailure message="AssertionError: assert 1 == 2" time="0.0052"><stackTrace>def test_passes_the_second_time():
        ATTEMPTS.append("tried")
&gt;       assert len(ATTEMPTS) == 2
E       AssertionError: assert 1 == 2
E        +  where 1 = len(['tried'])

flaky/test_flaky.py:6: AssertionError</stackTrace><system-out /></flakyFailure></testcase></testsuite></testsuites>