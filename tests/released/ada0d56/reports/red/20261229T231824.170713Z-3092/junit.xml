<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="1" skipped="0" tests="2" time="0.113" timestamp="2026-12-29T23:18:24.831437+00:00"><testcase classname="red.test_red" name="test_green" time="0.001" /><testcase classname="red.test_red" name="test_red" time="0.001"><failure message="AssertionError: assert False&#10; +  where False = &lt;function exists at 0x7f5566d2f560&gt;('fixed')&#10; +    where &lt;function exists at 0x7f5566d2f560&gt; = &lt;module 'posixpath' (frozen)&gt;.exists&#10; +      where &lt;module 'posixpath' (frozen)&gt; = os.path">def test_red():
&gt;       assert os.path.exists("fixed")
E       AssertionError: assert False
E        +  where False = &lt;function exists at 0x7f5566d2f560&gt;('fixed')
E        +    where &lt;function exists at 0x7f5566d2f560&gt; = &lt;module 'posixpath' (frozen)&gt;.exists
E        +      where &lt;module 'posixpath' (frozen)&gt; = os.path

red/test_red.py:9: AssertionError</failure></testcase></testsuite></testsuites>