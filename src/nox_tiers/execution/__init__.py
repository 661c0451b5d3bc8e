"""The parts of a run that join provisioning, the sandbox and the report."""
