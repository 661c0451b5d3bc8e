"""What a user of APM does, written once for local stand-ins and for the live services.

Run them with `pytest -p nox_tiers.apm.plugin --pyargs nox_tiers.apm.journeys`.
"""
