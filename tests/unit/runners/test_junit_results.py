import tracemalloc

from nox_tiers.runners.junit_results import junit_results


def test_a_huge_log_keeps_both_ends_and_is_never_held_whole(tmp_path):
    log = f"first{'x' * 20_000_000}last"
    case = f'<testcase name="a"><failure message="no"/><system-out>{log}</system-out></testcase>'
    file = tmp_path / "junit.xml"
    file.write_text(f'<testsuite>{case}<testcase name="b"/><testcase name="cut')
    tracemalloc.start()
    try:
        failed, passed = junit_results(file)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10_000_000
    assert (failed.outcome, failed.message, passed.outcome) == ("failed", "no", "passed")
    start, gap, end = failed.attempts[0].output.split("\n")
    assert (start[:6], end[-5:]) == ("firstx", "xlast")
    assert gap.startswith("[Shortened")
