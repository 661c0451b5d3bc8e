from support.seed import SEED


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"To repeat the random cases, set TIERS_TEST_SEED={SEED}")
